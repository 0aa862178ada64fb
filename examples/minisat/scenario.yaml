# Tunes MiniSat on random 3-SAT. generate.py writes the instances.
algo: bash wrapper.sh
paramfile: params.txt
instance_file: train.txt
test_instance_file: test.txt
cutoff_time: 5
tuner_timeout: 60
overall_obj: par10
