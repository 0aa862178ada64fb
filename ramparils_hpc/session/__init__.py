"""One process's time with a run directory: the lock, signals, what may be resumed, and the result."""
