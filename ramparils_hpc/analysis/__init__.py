"""DataFrames from a run directory."""
