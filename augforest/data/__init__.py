"""From the user's data sets to batches: reading samples, splitting them, and their groups."""
