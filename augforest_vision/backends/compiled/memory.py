"""Where arrays and PIL images keep their pixels."""

import ctypes
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from augforest.jit.compiling import kernel, readable
from augforest.jit.pointers import pointer
from augforest_vision.backends.compiled.bands import Raster, size_of
from augforest_vision.backends.compiled.painting import NO_PARTNERS, paint

_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Positions in the Arrow C data interface's `ArrowArray`, whose fields have 8 bytes each.
_CHILD_COUNT, _BUFFERS, _CHILDREN = 4, 5, 6
_core: Any = Image.core  # type: ignore[attr-defined]


@kernel(*(readable(kind, axes) for kind in ("u1", "f4") for axes in (2, 3)))
def address_of(array: Any) -> int:
    """Several times quicker than `array.ctypes.data` in Python."""
    return array.ctypes.data


@kernel("i8")
def _pixels_in(arrow_array: int) -> int:
    fields = pointer(arrow_array, np.int64)
    if fields[_CHILD_COUNT]:
        fields = pointer(pointer(fields[_CHILDREN], np.int64)[0], np.int64)
    return pointer(fields[_BUFFERS], np.int64)[1]


def with_own_memory(picture: Image.Image) -> Image.Image:
    """PIL crashes on exporting memory that it only borrows, as grey images often do."""
    return picture.copy() if picture.mode == "L" or picture.readonly else picture


def address_in(picture: Image.Image) -> int:
    """Of an image with its own memory, or 0 if its rows do not follow each other there."""
    if _core.get_alignment() != 1:
        return 0
    try:
        _, capsule = picture.__arrow_c_array__()
    except ValueError:  # PIL splits large images.
        return 0
    return _pixels_in(_open_capsule(capsule, b"arrow_array"))


def paint_at(programs: Any, source: int, target: int, extra: int, job: int, *raster: int) -> bool:
    """`paint` for images at addresses."""
    memory: Any = ctypes.c_uint8 * (len(programs) * size_of(Raster(*raster)))
    places = source, target, extra
    arrays = (np.frombuffer(memory.from_address(at), "u1") if at else NO_PARTNERS for at in places)
    return cast(Any, paint)(programs, *arrays, job, *raster)


def planes_at(address: int, raster: Raster) -> NDArray[Any]:
    """A (C, H, W) view of an image's memory, where PIL's RGB has a fourth channel."""
    kind, shape, strides, memory = _view_of(raster)
    return np.ndarray(shape, kind, memory.from_address(address), 0, strides)


@lru_cache(256)
def _view_of(raster: Raster) -> tuple[Any, ...]:
    channels, height, width, step, depth = raster
    strides = (height * width if step == 1 else 1, width * step, step)
    return (
        np.uint8 if depth == 1 else np.float32,
        (max(channels, step), height, width),
        tuple(depth * stride for stride in strides),
        ctypes.c_char * size_of(raster),
    )
