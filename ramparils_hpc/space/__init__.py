"""Parameters, conditions, forbidden clauses and neighbours, and the files that declare them."""
