"""Warps that only move whole pixels. Copying them is several times faster than resampling."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from PIL import Image

from augforest_vision.canvas import Affine

# Transpose, then mirror left to right and top to bottom, then show the window at (x, y).
Move: TypeAlias = tuple[bool, bool, bool, int, int]

_PAD = cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED
_MIRROR = cv2.BORDER_REFLECT | cv2.BORDER_ISOLATED
_PIL_TURNS = {
    (False, True, False): Image.Transpose.FLIP_LEFT_RIGHT,
    (False, False, True): Image.Transpose.FLIP_TOP_BOTTOM,
    (False, True, True): Image.Transpose.ROTATE_180,
    (True, False, False): Image.Transpose.TRANSPOSE,
    (True, True, False): Image.Transpose.ROTATE_270,
    (True, False, True): Image.Transpose.ROTATE_90,
    (True, True, True): Image.Transpose.TRANSVERSE,
}


def as_move(affine: Affine, height: int, width: int, mirrored: bool) -> Move | None:
    """The move that equals this warp, if one does."""
    a, b, x0, c, d, y0 = affine
    if b == 0.0 == c:
        transposed, spare = False, 0.0
    elif a == 0.0 == d:
        transposed, spare = True, (height - width) / 2
        a, x0, d, y0 = c, y0, b, x0
    else:
        return None
    x, y = a * x0 + spare, d * y0 - spare
    if a * a != 1.0 or d * d != 1.0 or x % 1.0 or y % 1.0:
        return None
    # A move mirrors only what stays in view, which must be enough to fill the rest.
    if mirrored and (spare or 2 * abs(x) > width or 2 * abs(y) > height):
        return None
    return transposed, a < 0.0, d < 0.0, int(x), int(y)


def move_pixels(
    pixels: Any, move: Move, height: int, width: int, fill: tuple[float, ...], mirrored: bool
) -> Any:
    transposed, mirror_x, mirror_y, x, y = move
    if transposed:
        pixels = cv2.transpose(pixels)
    if mirror_x or mirror_y:
        pixels = cv2.flip(pixels, -1 if mirror_x and mirror_y else 1 if mirror_x else 0)
    if not (x or y or (transposed and height != width)):
        return pixels
    if x <= -width or y <= -height or x >= pixels.shape[1] or y >= len(pixels):
        return np.full((height, width, *pixels.shape[2:]), fill, pixels.dtype)
    shown = pixels[y if y > 0 else 0 : y + height, x if x > 0 else 0 : x + width]
    top, left = -y if y < 0 else 0, -x if x < 0 else 0
    bottom, right = height - top - len(shown), width - left - shown.shape[1]
    border = _MIRROR if mirrored else _PAD
    return cv2.copyMakeBorder(shown, top, bottom, left, right, border, None, fill)


def move_planes(planes: Any, move: Move, fill: tuple[float, ...]) -> Any:
    """For (C, H, W) planes, without the two transpositions that `move_pixels` would need."""
    transposed, mirror_x, mirror_y, x, y = move
    shape = channels, height, width = planes.shape
    if transposed:
        # Transposing the stacked planes sets them side by side.
        beside = cv2.transpose(planes.reshape(-1, width))
        planes = beside.reshape(width, channels, height).swapaxes(0, 1)
    if mirror_x:
        planes = cv2.flip(planes.reshape(-1, planes.shape[2]), 1).reshape(planes.shape)
    if mirror_y:
        planes = planes[:, ::-1]
    if not (x or y) and planes.shape == shape:
        return np.ascontiguousarray(planes)
    moved = np.zeros(shape, planes.dtype)
    if any(fill):
        moved[:] = np.reshape(fill, (-1, 1, 1))
    if x > -width and y > -height:
        shown = planes[:, y if y > 0 else 0 : y + height, x if x > 0 else 0 : x + width]
        top, left = -y if y < 0 else 0, -x if x < 0 else 0
        moved[:, top : top + shown.shape[1], left : left + shown.shape[2]] = shown
    return moved


def move_picture(picture: Image.Image, move: Move, fill: tuple[float, ...]) -> Image.Image:
    """PIL copies pixels faster than it converts them for OpenCV."""
    size = picture.size
    if (turn := _PIL_TURNS.get(move[:3])) is not None:
        picture = picture.transpose(turn)
    x, y = move[3:]
    if not (x or y) and picture.size == size:
        return picture
    moved = Image.new(picture.mode, size, tuple(map(int, fill)) if any(fill) else 0)
    moved.paste(picture, (-x, -y))
    return moved
