"""Fitting a forest: a tree for each group, and the bilevel group weights."""
