"""Reads results and says which runs it wants now. It knows nothing of clocks, files, processes or logging."""
