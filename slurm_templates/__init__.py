"""sbatch scripts, for `ramparils-hpc submit` and for use by hand."""
