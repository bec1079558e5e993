"""The back end for images in host memory: compiled loops that read and write them where they lie.

A pass takes an image a band of rows at a time. It converts the band to float32 planes that stay in
the cache, applies steps to them, and converts them back. So a step is written once for every type
and layout. Warps that need no arithmetic copy bytes instead.
"""
