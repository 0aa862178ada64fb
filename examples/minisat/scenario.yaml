# Tunes MiniSat on random 3-SAT, with no wrapper. generate.py writes the instances.
command: minisat -verb=0 {params} {instance}
param_format: -{name}={value}
param_formats:
  luby: &switch {on: "-{name}", off: "-no-{name}"}
  pre: *switch
  elim: *switch
  asymm: *switch
solved_exit_codes: [10, 20]
paramfile: params.txt
instance_file: train.txt
test_instance_file: test.txt
cutoff_time: 5
tuner_timeout: 60
overall_obj: par10
