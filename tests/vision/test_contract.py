"""What every op promises, on both back ends. A new op is tested here without any edit."""

import numpy as np
import pytest
import torch
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, Mask

from augforest import Node, sequence
from augforest_vision import TreeTransform
from augforest_vision.ops import OPS
from augforest_vision.ops.definition import BUILT_IN as DEFINITIONS
from augforest_vision.ops.definition import GEOMETRIC, Kind, image_op
from benchmarks.speed.meter import Meter
from tests.helpers import BACK_ENDS, BUILT_IN, levels_apart, photo, run
from tests.vision.test_transform import seeded

SIZE = 31, 45


def strongest(op):
    return Node(op, OPS[op].trials[-1])


@pytest.mark.parametrize("op", BUILT_IN)
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_an_op_keeps_shape_type_and_range_repeats_and_leaves_its_input(op, back_end):
    policy = TreeTransform(strongest(op))
    for channels, size in [(3, SIZE), (1, SIZE), (3, (1, 1)), (1, (2, 5)), (3, (17, 1))]:
        levels = torch.stack([photo(*size), photo(*size, "china.jpg") // 2])[:, :channels]
        for batch in (levels, levels / 255):
            before, results = batch.clone(), []
            for _ in range(2):
                torch.manual_seed(0)
                results.append(run(policy, batch, back_end))
            assert torch.equal(*results)
            assert (results[0].shape, results[0].dtype) == (batch.shape, batch.dtype)
            assert 0 <= results[0].min() <= results[0].max() <= (255 if batch is levels else 1.0001)
            assert torch.equal(batch, before)
            if (channels, size) == (3, SIZE):
                assert levels_apart(results[0], batch).max() > 1


@pytest.mark.parametrize("op", BUILT_IN)
def test_an_op_reads_nothing_from_a_device_and_passes_gradients_on(op):
    policy, counts = TreeTransform(strongest(op)), []
    with Meter():
        policy(torch.empty(1, 3, 16, 16, device="meta"))  # Reading a value would raise.
    for count in (60, 240):
        with Meter() as meter:
            policy.runner.on_kornia(torch.zeros(count, 3, 4, 4))
        counts.append(meter.operations)
    assert counts[1] <= counts[0]
    batch = (photo(12, 12) / 255).repeat(2, 1, 1, 1).requires_grad_()
    policy(batch).sum().backward()
    assert batch.grad.isfinite().all()


@pytest.mark.parametrize("op", BUILT_IN)
@pytest.mark.parametrize("gradients", [False, True], ids=["compiled", "kornia"])
def test_targets_follow_an_op_or_stay_as_its_kind_says(op, gradients):
    # Two ramps: each output pixel then says where it was read from.
    y, x = torch.meshgrid(*map(torch.arange, SIZE), indexing="ij")
    image = (torch.stack([x, y, x * 0 + 50]) / 50).requires_grad_(gradients)
    mask, points = Mask(torch.stack([x, y])), torch.tensor([[20.0, 14], [23, 17], [25, 13]])
    box = BoundingBoxes([[20.0, 13, 26, 18]], format="XYXY", canvas_size=SIZE)
    corners = KeyPoints(box.data[0, [0, 1, 2, 1, 2, 3, 0, 3]].view(4, 2) - 0.5, canvas_size=SIZE)
    policy, kind = TreeTransform(Node(op)), OPS[op].kind
    result, labels, moved = seeded(policy, (image, mask, KeyPoints(points, canvas_size=SIZE)))
    if kind not in GEOMETRIC:
        assert torch.equal(labels, mask)
        assert torch.equal(moved, points)
        return
    sources, inside = result.detach()[:2] * 50, result[2] > 0.9999
    assert (sources - labels)[:, inside].abs().max() < 0.51
    at = ((moved.data + 0.5) / torch.tensor(SIZE[::-1]) * 2 - 1).view(1, 1, -1, 2)
    found = torch.nn.functional.grid_sample(sources[None], at, align_corners=False)[0, :, 0].T
    assert (found - points).abs().max() < 0.05
    if kind is Kind.DISPLACEMENT:
        with pytest.raises(ValueError, match=f"'{op}'.*boxes cannot follow"):
            TreeTransform(Node(op, p=0))(image, box)
        return
    _, box, corners = seeded(policy, (image, box, corners))
    around = torch.cat([corners.amin(0), corners.amax(0)]).data + 0.5
    torch.testing.assert_close(box.data[0], around, atol=1e-3, rtol=0)


def test_a_definition_alone_makes_an_op_that_gets_each_cpu_group_in_one_call(monkeypatch):
    calls = []
    monkeypatch.setitem(DEFINITIONS, "halve", None)  # so that it is removed afterwards

    @image_op(Kind.PIXELS, "tone", extra=True)
    def halve(batch):
        calls.append(len(batch.images))
        return batch.images / 2

    policy = TreeTransform(sequence(Node("invert"), Node("halve"), Node("vertical_flip")))
    batch = torch.rand(64, 3, 8, 8)
    torch.testing.assert_close(policy(batch), (1 - batch).flip(2) / 2)
    assert policy(np.full((2, 2), 55, np.uint8)).tolist() == [[100, 100]] * 2
    assert calls == [64, 1]
