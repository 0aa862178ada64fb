"""The run directory: append-only CSVs, frozen inputs and the lock."""
