"""The arrays that the compiled kernel takes, and the memory that it uses."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augforest_vision.backends.compiled.execute import IMAGES, MASKS, NO_PARTNERS, run
from augforest_vision.backends.compiled.steps import (
    ARGUMENTS,
    BLUR,
    COLUMNS,
    END,
    KIND,
    PAIR,
    RESCALE,
    WARP,
)

# Around the sizes of the blocks that are reversed or transposed together.
SIDES = st.sampled_from([1, 2, 15, 16, 17, 33, 63, 64, 65])
# Each warp's matrix, and the same in NumPy.
SYMMETRIES = [
    ((-1, 0, 0, 1), lambda x: x[:, ::-1]),
    ((1, 0, 0, -1), lambda x: x[::-1]),
    ((-1, 0, 0, -1), lambda x: x[::-1, ::-1]),
    ((0, 1, 1, 0), lambda x: x.swapaxes(0, 1)),
    ((0, -1, 1, 0), np.rot90),
    ((0, 1, -1, 0), lambda x: np.rot90(x, -1)),
]


def program_of(*steps):
    """Each step is its kind, and then its arguments."""
    program = np.zeros((1, len(steps) + 1, COLUMNS))
    for row, (kind, *arguments) in zip(program[0], [*steps, [END]], strict=True):
        row[KIND], row[ARGUMENTS : ARGUMENTS + len(arguments)] = kind, arguments
    return program


def call(**changes):
    arguments = {
        "programs": program_of([RESCALE, 1, 0]),
        "source": np.zeros(60, np.uint8),
        "target": np.zeros(60, np.uint8),
        "extra": NO_PARTNERS,
        "job": IMAGES,
        "channels": 3,
        "height": 4,
        "width": 5,
        "step": 1,
        "depth": 1,
    }
    return run(*(arguments | changes).values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": np.zeros(59, np.uint8)}, "size"),
        ({"target": np.zeros(59, np.uint8)}, "size"),
        ({"extra": np.zeros(59, np.uint8)}, "size"),
        ({"job": MASKS}, "size"),
        ({"depth": 4}, "size"),
        ({"programs": np.zeros((2, 1, COLUMNS))}, "size"),
        ({"programs": np.zeros((1, 1, COLUMNS - 1))}, "size"),
        ({"height": -4, "width": -5}, "layout"),
        ({"step": 2}, "layout"),
        ({"channels": 1, "depth": 3}, "layout"),
        ({"job": MASKS, "step": 3, "extra": np.zeros(1, np.uint8)}, "layout"),
        ({"height": 2**15}, "layout"),
        ({"programs": program_of([PAIR, 0.5])}, "partners"),
        ({"programs": program_of([RESCALE, 1, 0])[:, :1]}, "no end"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(changes, message):
    assert call()
    with pytest.raises(ValueError, match=message):
        call(**changes)


def test_only_the_target_must_be_writable():
    constant, target = np.frombuffer(bytes(range(60)), np.uint8), np.zeros(60, np.uint8)
    call(programs=program_of([PAIR, 0.5]), source=constant, extra=constant, target=target)
    assert np.array_equal(target, constant)
    with pytest.raises(TypeError):
        call(target=constant)


@settings(max_examples=300)
@given(SIDES, st.sampled_from([1, 2, 3, 4, 8, 12, 16]), st.sampled_from(SYMMETRIES))
def test_flips_and_turns_of_pixels_of_any_size_agree_with_numpy(side, depth, symmetry):
    (a, b, c, d), expected = symmetry
    source = np.random.default_rng(0).integers(0, 256, (side, side, depth), np.uint8)
    target, fill = np.zeros_like(source), np.zeros(depth, np.uint8)
    program = program_of([WARP, a, b, 0, c, d, 0])
    run(program, source.ravel(), target.ravel(), fill, MASKS, 1, side, side, 1, depth)
    assert np.array_equal(target, expected(source))


def test_scratch_memory_is_released():
    program = program_of([WARP, 0.9, 0.1, 0, 0.1, 0.9, 0], [BLUR, 1])
    source, target = np.zeros((2, 3 * 100 * 100), np.uint8)
    tracemalloc.start()
    call(programs=program, source=source, target=target, height=100, width=100)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 5_000 < source.size < peak
