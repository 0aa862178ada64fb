# Tunes the MIP solver HiGHS on combinatorial auctions. generate.py writes the instances.
algo: python3 wrapper.py
paramfile: params.txt
instance_file: train.txt
test_instance_file: test.txt
cutoff_time: 5
tuner_timeout: 40
overall_obj: par10

# To run on a cluster, uncomment:
# slurm:
#   workers: 2
#   slots: 4
