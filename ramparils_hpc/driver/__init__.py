"""One loop: record results, advance the search, start what is wanted, cancel what no longer is."""
