"""Changing a dense `x` in place. It lies at an address, with `pitch` bytes in a row."""

import numpy as np

from augforest.jit.compiling import kernel
from augforest.jit.draws import normal
from augforest.jit.pointers import after, pointer
from augforest_graph.kernels.base import Floats, Ints, Mask


@kernel("i8, i8, b1[::1]")
def zero_rows(address: int, pitch: int, spared: Mask) -> None:
    for node in range(len(spared)):
        if not spared[node]:
            row = pointer(address + node * pitch, np.uint8)
            for i in range(pitch):
                row[i] = 0


@kernel("i8, i8, i8[::1], b1[:, ::1]")
def zero_columns(address: int, pitch: int, ptr: Ints, masked: Mask) -> None:
    """`masked` has a row for each graph."""
    width = masked.shape[1]
    for graph in range(len(masked)):
        columns = masked[graph].nonzero()[0]
        for node in range(ptr[graph], ptr[graph + 1]):
            row = pointer(address + node * pitch, np.uint8)
            if pitch == 4 * width:
                for column in columns:
                    pointer(row, np.uint32)[column] = 0
            else:
                size = pitch // width
                for column in columns:
                    for i in range(size):
                        after(row, column * size)[i] = 0


@kernel("i8, i8, i8[::1], f8[::1], i8")
def add_noise(address: int, pitch: int, ptr: Ints, sigma: Floats, seed: int) -> None:
    """To float32 values."""
    values, width = pointer(address, np.float32), pitch // 4
    for graph in range(len(sigma)):
        size = np.float32(sigma[graph])
        if size != 0:
            for i in range(ptr[graph] * width, ptr[graph + 1] * width):
                values[i] += size * normal(seed + i)
