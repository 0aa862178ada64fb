# Try it with `ramparils-hpc check scenario.yaml`, and tune with `ramparils-hpc run scenario.yaml`.

# The wrapper, which starts your solver and prints its result.
algo: python3 wrapper.py
# An ordinary solver needs none. In place of `algo`, write:
# command: my-solver {params} {instance}
# param_format: --{name}={value}
# answer_pattern: 'Status: (\w+)'   # unless it answers as SAT, SMT or ASP solvers or theorem provers do

paramfile: params.txt
instance_file: train.txt         # or a folder, or a glob such as instances/*.cnf
# test_instance_file: test.txt   # held out, to measure the gain at the end

cutoff_time: 10                  # for one run; the default should solve most instances within it
tuner_timeout: 20s               # for the whole search; give a real solver hours, as in 4h
overall_obj: par10               # mean runtime, with a failure charged ten cutoffs
# approach: focused              # the iterated local search of RamParILS, in place of racing
# deterministic: false           # if the solver takes a seed

# To send the runs to a cluster:
# slurm:
#   partition: main
#   workers: 4                   # array tasks
#   slots: 8                     # runs at once in each
