# Minimises a quality: the length of the tour that a randomised solver finds. generate.py writes the instances.
command: python3 anneal.py {instance} --seed={seed} {params}
quality_pattern: '^length (\S+)'
run_obj: quality
deterministic: false
paramfile: params.txt
instance_file: train.txt
test_instance_file: test.txt
tuner_timeout: 30
