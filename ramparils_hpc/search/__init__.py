"""Decides which runs are wanted next. It knows no clocks, files, processes or logging."""
