"""Molecules as the Open Graph Benchmark encodes them, and a model for them."""
