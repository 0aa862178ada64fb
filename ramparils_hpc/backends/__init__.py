"""Launching, seeing and cancelling workers. A backend knows nothing of runs."""
