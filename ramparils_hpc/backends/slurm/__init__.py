"""Workers as tasks of submitit job arrays."""
