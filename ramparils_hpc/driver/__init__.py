"""The loop that connects the tuner to the pool of workers and to the CSVs."""
