"""An accelerator for images in host memory: Numba kernels, loaded when such an image first comes.

`kernels.py` turns an op, found by its name, into primitive steps, and `execute.py` runs those. It
converts a band of rows to float32 planes that stay in the cache, applies steps, and converts them
back. So a step is written once for every type and layout. Warps that need no arithmetic copy bytes
instead. An op without a kernel goes to the kornia back end.
"""
