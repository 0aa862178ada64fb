"""Everything that is written for people to read: the live view, the summary and run.log."""
