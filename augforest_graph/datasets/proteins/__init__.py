"""Protein graphs from structure files and GO annotations."""
