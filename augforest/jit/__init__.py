"""What compiled loops share. On a small sample, one NumPy call costs more than a whole loop."""
