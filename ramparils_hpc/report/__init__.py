"""The report of one or several runs: an HTML page, its figures as PDF, and its table as LaTeX."""
