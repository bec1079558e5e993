"""What a fit found out, for the user to read."""
