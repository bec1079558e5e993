"""What is particular to the kornia back end."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.tv_tensors import Mask

from augforest import Node, sequence
from augforest_vision import ForestTransform, TreeTransform, register_op
from augforest_vision.backends.kornia.resampling import move_masks
from benchmarks.speed.meter import Meter, peak_bytes
from tests.helpers import BACK_ENDS, BUILT_IN, SEARCHED, levels_apart, needs_cuda, photo, run, trees

ANY_OP = Node("any_of", choices=[Node(op) for op in BUILT_IN])
# Noise is drawn differently, and the others turn a difference in rounding into a jump.
JUMPY = {"gaussian_noise", "equalize", "posterize", "solarize", "clahe", "jpeg"}
SMOOTH = tuple(sorted(set(BUILT_IN) - JUMPY))


@pytest.mark.parametrize("back_end", BACK_ENDS[1:])
@given(root=trees(SMOOTH), channels=st.sampled_from([1, 3]), whole=st.booleans())
def test_back_ends_agree_image_by_image(back_end, root, channels, whole):
    batch = torch.stack([photo(20, 28), photo(20, 28, "china.jpg")] * 8)[:, :channels]
    batch = batch if whole else batch / 255
    before = batch.clone()
    policy = TreeTransform(root, fill=(0.2, 0.4, 0.6))
    results = []
    for name in ("compiled", back_end):
        torch.manual_seed(0)
        results.append(run(policy, batch, name))
    assert levels_apart(*results).mean((1, 2, 3)).max() < 1
    assert torch.equal(batch, before)


@pytest.mark.parametrize("back_end", BACK_ENDS[1:])
def test_tables_and_moves_on_mixed_paths_agree_exactly(back_end):
    names = ["equalize", "posterize", "solarize", "invert", "cutout", "translate", "identity"]
    step = Node("any_of", choices=[Node(name) for name in names])
    policy = TreeTransform(sequence(step, step, step, step))
    batch = torch.randint(200, (200, 3, 24, 24), dtype=torch.uint8)
    results = []
    for name in ("compiled", back_end):
        torch.manual_seed(0)
        results.append(run(policy, batch, name))
    assert torch.equal(*results)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_identical_images_each_draw_their_own_path_and_parameters(back_end):
    batch = photo(16, 16).repeat(1000, 1, 1, 1)
    results = run(TreeTransform(Node("rotate", (20, 160), p=0.3)), batch, back_end)
    changed = results[(results != batch).flatten(1).any(1)]
    assert len(changed) == pytest.approx(300, abs=45)
    assert len(changed.unique(dim=0)) > 0.97 * len(changed)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("forest", [False, True])
def test_no_value_is_read_and_the_work_does_not_grow_with_the_batch(dtype, forest):
    step = Node("any_of", choices=[Node(op) for op in SEARCHED])
    policy = TreeTransform(sequence(step, step, Node("rotate")), fill=0.5)
    if forest:
        policy = ForestTransform(dict.fromkeys(range(9), policy), mixture=True)
    counts = []
    for size in (4000, 40_000):
        batch = torch.empty(size, 3, 16, 16, dtype=dtype, device="meta")  # Reading would raise.
        masks = Mask(batch[:, 0].long())
        with Meter() as meter:
            assert [result.shape for result in policy(batch, masks)] == [batch.shape, masks.shape]
        counts.append(meter.operations)
    # The order of the groups varies with the draws.
    assert counts[1] <= 1.15 * counts[0] < 1500


def peak_on_kornia(policy, batch):
    with Meter() as meter:
        policy.runner.on_kornia(batch)
    return meter.peak


@pytest.mark.parametrize("peak", [peak_bytes, peak_on_kornia])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_batch_needs_under_four_times_its_float32_size(peak, dtype, channels):
    batch = torch.zeros(48, channels, 64, 64, dtype=dtype)
    for op in BUILT_IN:
        for root in (Node(op), sequence(Node("invert"), Node(op, p=0.9))):
            assert peak(TreeTransform(root, fill=0.5), batch) < 4 * 4 * batch.numel(), op


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint16, torch.int64, torch.half, torch.bfloat16]
)
@given(root=trees(), padding_mode=st.sampled_from(["constant", "symmetric"]))
def test_masks_move_alike_on_both_back_ends(root, padding_mode, dtype):
    runner = TreeTransform(root, padding_mode=padding_mode).runner
    draw = runner.draw(runner.uniforms.many(6), 18, 23)
    masks, fills = torch.randint(9, (6, 2, 18, 23)).to(dtype), torch.arange(6).to(dtype)
    first, second = (
        runner.move_masks(masks, draw, fills),
        move_masks(masks, runner.paths(draw), fills),
    )
    assert (first != second).double().mean() < 0.002


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_default_type_of_float64_changes_nothing(back_end):
    kernel = torch.full((3, 3, 1, 1), 0.3)
    register_op("mix", lambda image: torch.conv2d(image.mul_(1), kernel))
    policy = TreeTransform(Node("any_of", choices=[Node(op) for op in [*BUILT_IN, "mix"]]))
    for batch in (photo(8, 9).repeat(300, 1, 1, 1), photo(8, 9).repeat(300, 1, 1, 1) / 255):
        torch.manual_seed(0)
        expected = run(policy, batch, back_end)
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float64)
        try:
            result = run(policy, batch, back_end)
        finally:
            torch.set_default_dtype(torch.float32)
        assert result.dtype == batch.dtype
        assert levels_apart(result, expected).max() <= 1


def test_gradients_reach_the_image():
    step = Node("any_of", choices=[Node(op) for op in SMOOTH if op != "sample_pairing"])
    policy = TreeTransform(sequence(step, step))
    batch = (photo(12, 12) / 300 + 0.05).repeat(200, 1, 1, 1).requires_grad_()
    policy(batch).sum().backward()
    assert batch.grad.isfinite().all()
    assert batch.grad.flatten(1).any(1).all()


@needs_cuda
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.bfloat16, torch.float32])
def test_a_cuda_batch_keeps_its_type_and_never_stalls_the_stream(dtype):
    policy = TreeTransform(sequence(ANY_OP, ANY_OP), fill=0.5)
    batch = torch.rand(500, 3, 32, 32, device="cuda").to(dtype)
    policy(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda"):
            results = [policy(batch), policy(batch[0])]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [(r.dtype, r.device) for r in results] == [(dtype, batch.device)] * 2


@needs_cuda
def test_a_normalised_cuda_batch_is_refused_even_after_good_ones():
    policy = TreeTransform(Node("brightness"))
    good = torch.rand(8, 3, 8, 8, device="cuda")
    with pytest.raises(ValueError, match=r"this input.*before Normalize"):
        policy(good * 4 - 2)
    policy(good)
    policy(good * 4 - 2)
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match=r"an earlier batch.*before Normalize"):
        policy(good)
