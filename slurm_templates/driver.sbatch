#!/bin/bash
#SBATCH --job-name=ramparils-driver
#SBATCH --output=ramparils-%j.out
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# The driver of ramparils-hpc. `ramparils-hpc submit` fills this script in. By hand:
#
#   sbatch [--partition=...] driver.sbatch scenario.yaml [--out DIR] [--set KEY=VALUE]
#   sbatch [--partition=...] driver.sbatch DIR [--add-time 4h]
#
# USR1 warns of the time limit. The driver then requeues this job, and goes on where it was.
trap '' USR1  # until the driver is ready for it

# Set-up, such as `module load`:

if [[ -d $1 ]]; then verb=resume; else verb=run; fi
# No srun, and exec: the signal goes to this process alone.
exec ramparils-hpc "$verb" "$@"
