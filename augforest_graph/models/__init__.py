"""Graph classifiers that a fit can use as they are."""
