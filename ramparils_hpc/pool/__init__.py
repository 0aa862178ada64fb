"""Which worker has which run: heartbeats, retries and replacements. It knows nothing of the search."""
