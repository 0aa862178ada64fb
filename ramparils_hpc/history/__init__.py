"""What is known of the runs so far and what follows from it, whichever search asks."""
