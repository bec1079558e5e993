"""Growing a tree from data."""
