command: sh solver.sh {params} {instance} {seed}
paramfile: params.txt
instance_file: train.txt
cutoff_time: 5
max_runs: 15
cores: 1
