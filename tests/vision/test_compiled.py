"""What is particular to the compiled back end, which works on plain memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import Mask

from augforest import Node, sequence
from augforest_vision import ColourOrGrey, TreeTransform, register_op
from augforest_vision.backends.compiled import execute
from augforest_vision.backends.compiled.steps import END, KIND
from tests.helpers import BUILT_IN, exactly, levels_apart, photo, run, trees
from tests.vision.test_transform import seeded

# Around the sizes of a block of pixels, of a vector loop and of a band.
SIDES = st.sampled_from([1, 2, 3, 15, 16, 17, 33, 65])
SIZES = st.tuples(SIDES, SIDES) | st.sampled_from([(3, 1030), (1030, 3)])
STYLES = st.fixed_dictionaries(
    {
        "interpolation": st.sampled_from(["bilinear", "nearest"]),
        "padding_mode": st.sampled_from(["constant", "symmetric"]),
        "fill": st.sampled_from([0, (0.1, 0.5, 0.9)]),
    }
)
FLIP = TreeTransform(Node("horizontal_flip"))


@settings(max_examples=400)
@given(trees(), SIZES, STYLES, st.sampled_from([1, 2, 3, 5]), st.sampled_from(["u1", "f4"]))
def test_every_layout_gives_one_result_and_stays_in_its_memory(root, size, style, channels, dtype):
    runner = TreeTransform(root, **style).runner
    programs = runner.draw(runner.uniforms.many(2), *size).programs
    planes = np.random.default_rng(0).integers(0, 256, (2, channels, *size))
    planes, results = (planes if dtype == "u1" else planes / 255).astype(dtype), []
    for step in {1, channels, *[4] * (channels == 3 and dtype == "u1")}:
        image = (
            planes if step == 1 else np.tile(planes, (1, 2, 1, 1))[:, :step].transpose(0, 2, 3, 1)
        )
        # A float that is read from a margin makes the result NaN, and so black.
        margin = 255 if dtype == "u1" else np.nan
        memory = np.full((3, image.size + 2000), margin, dtype)
        memory[0, 1000:-1000], memory[2, 1000:-1000] = image.ravel(), image[::-1].ravel()
        before = memory.copy()
        arrays = (row[1000:-1000].view(np.uint8) for row in memory)
        layout = channels, *size, step, image.itemsize
        assert execute.run(programs, *arrays, execute.CHECKED_IMAGES, *layout)
        result = memory[1, 1000:-1000].reshape(image.shape).copy()
        results.append(result if step == 1 else result.transpose(0, 3, 1, 2)[:, :channels])
        memory[1, 1000:-1000] = margin
        assert np.array_equal(memory, before, equal_nan=True)
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("op", sorted(set(BUILT_IN) - {"gaussian_noise"}))
@settings(max_examples=12)
@given(size=SIZES | st.just((70, 90)), style=STYLES, channels=st.sampled_from([1, 3]))
def test_each_op_agrees_with_kornia_across_blocks_and_bands(op, size, style, channels):
    batch = torch.randint(256, (3, channels, *size), dtype=torch.uint8)
    results = []
    for back_end in ("compiled", "kornia"):
        torch.manual_seed(0)
        results.append(run(TreeTransform(Node(op), **style), batch, back_end))
    assert (levels_apart(*results) > 2).double().mean() < 0.002


@pytest.mark.parametrize("op", BUILT_IN)
def test_a_program_has_just_the_room_for_each_op(op):
    runner = TreeTransform(Node(op)).runner
    (program,) = runner.draw(runner.uniforms.many(1), 8, 8).programs
    assert program[:, KIND].tolist().index(END) == len(program) - 1


def test_a_warp_that_leaves_every_range_shows_the_fill():
    shears = [exactly(op, 10) for op in ("shear_x", "shear_y")] * 16
    for interpolation in ("bilinear", "nearest"):
        policy = TreeTransform(sequence(*shears), fill=1, interpolation=interpolation)
        assert (policy(photo()) == 255).double().mean() > 0.99


def test_a_quarter_turn_by_half_a_pixel_doubles_no_pixel_of_a_mask():
    numbers = Mask(torch.arange(1, 1 + 8 * 11).view(8, 11))
    turned = TreeTransform(Node("rotate90"), mask_fill=0)
    for seed in range(6):
        _, moved = seeded(turned, (photo(8, 11), numbers), seed)
        assert moved[moved > 0].bincount().max() == 1


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tiff", "ppm", "webp", "ico"])
def test_a_file_that_is_not_read_yet_or_is_mapped_works(mode, suffix, tmp_path):
    F.to_pil_image(photo(32, 32)).convert(mode).save(path := tmp_path / f"photo.{suffix}")
    with Image.open(path) as lazy, Image.open(path) as again:
        result = FLIP(lazy)
        assert np.array_equal(result, np.asarray(again)[:, ::-1])
    result.load()[0, 0] = 0  # It has memory of its own.


def test_a_picture_that_turns_when_it_is_read_works(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    F.to_pil_image(photo(20, 50)).save(path := tmp_path / "turned.tiff", exif=exif)
    with Image.open(path) as lazy:
        assert np.array_equal(FLIP(lazy), np.asarray(lazy)[:, ::-1])


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(("setting", "value"), [("block_size", 4096), ("alignment", 64)])
def test_a_picture_in_pieces_or_with_padded_rows_works(mode, setting, value):
    before = getattr(Image.core, f"get_{setting}")()
    getattr(Image.core, f"set_{setting}")(value)
    try:
        picture = F.to_pil_image(photo(90, 70)).convert(mode)
        assert np.array_equal(FLIP(picture), np.asarray(picture)[:, ::-1])
        assert ColourOrGrey()(picture) == ["colour" if mode == "RGB" else "grey"]
    finally:
        getattr(Image.core, f"set_{setting}")(before)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_picture_on_borrowed_memory_works(mode):
    owner = F.to_pil_image(photo()).convert(mode)
    for picture in (Image.fromarrow(owner, mode, owner.size), Image.fromarray(np.asarray(owner))):
        assert np.array_equal(FLIP(picture), np.asarray(owner)[:, ::-1])


def test_threads_share_a_batch_out_and_change_nothing(monkeypatch):
    register_op("root", torch.sqrt)
    policy = TreeTransform(sequence(*map(Node, ["rotate", "sample_pairing", "root", "cutout"])))
    batch, results = torch.rand(7, 3, 200, 300), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(seeded(policy, batch))
    assert torch.equal(*results)
    batch[-1, 0, 0, 0] = 2
    with pytest.raises(ValueError, match=" to 2; put the policy before Normalize"):
        policy(batch)


def test_threads_may_share_a_policy():
    policy = TreeTransform(sequence(Node("invert"), Node("vertical_flip"), Node("posterize", 3)))
    images = list(torch.randint(256, (400, 3, 40, 40), dtype=torch.uint8))
    with ThreadPoolExecutor(4) as pool:
        for image, result in zip(images, pool.map(policy, images), strict=True):
            assert torch.equal(result, F.posterize(F.vertical_flip(F.invert(image)), 3))


def test_it_runs_inside_a_compiled_function():
    policy = TreeTransform(Node("invert"))
    step = torch.compile(lambda images: policy(images.mT) * 2, backend="eager")
    batch = torch.rand(4, 3, 9, 9)
    for _ in range(2):
        torch.testing.assert_close(step(batch), 2 - 2 * batch.mT)
