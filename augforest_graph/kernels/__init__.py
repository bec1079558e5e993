"""Compiled loops over the graphs of a union.

`ptr[g]:ptr[g + 1]` is the range of graph g's nodes or edges, and `ends` is a (2, edges) array. A
loop skips each graph whose share is 0.
"""
