algo: sh quality.sh
paramfile: params.txt
instance_file: train.txt
run_obj: quality
cutoff_time: 5
max_runs: 15
cores: 1
