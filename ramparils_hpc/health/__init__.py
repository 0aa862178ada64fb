"""Tells the faults of a machine, or of a changed solver, from those of a configuration. It does so by control runs."""
