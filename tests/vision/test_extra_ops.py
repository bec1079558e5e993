"""The ops that have no kernel of their own, against torchvision, Pillow and OpenCV."""

import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import KeyPoints

from augforest import Node, sequence
from augforest_vision import TreeTransform
from tests.helpers import BACK_ENDS, exactly, levels_apart, photo, run
from tests.vision.test_transform import seeded

pytestmark = pytest.mark.parametrize("back_end", BACK_ENDS)


def result_of(root, image, back_end):
    torch.manual_seed(0)
    return run(TreeTransform(root), image[None], back_end)[0]


@pytest.mark.parametrize("size", [-1, 0.4])
def test_gamma_and_zoom_match_torchvision(back_end, size):
    expected = {
        "gamma": F.adjust_gamma(photo() / 255, 2**size),
        "zoom": F.affine(photo(), 0, [0, 0], 2**size, [0, 0], F.InterpolationMode.BILINEAR),
    }
    for op, theirs in expected.items():
        assert levels_apart(result_of(exactly(op, size), photo(), back_end), theirs).max() <= 1


@pytest.mark.parametrize(("size", "tiles"), [((128, 160), (8, 8)), ((45, 67), (4, 2))])
def test_clahe_matches_opencv(back_end, size, tiles):
    image = photo(*size)
    theirs = np.stack([cv2.createCLAHE(3, tiles).apply(plane) for plane in image.numpy()])
    apart = levels_apart(result_of(Node("clahe", 3), image, back_end), torch.from_numpy(theirs))
    # OpenCV puts the centres of its tiles half a pixel further on.
    assert apart.mean() < 1 < 10 < levels_apart(image, torch.from_numpy(theirs)).mean()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [10, 50])
def test_jpeg_makes_pillows_artefacts(back_end, quality, channels):
    image, file = photo(59, 83, "china.jpg")[:channels], io.BytesIO()
    F.to_pil_image(image).save(file, "JPEG", quality=quality)
    theirs = F.pil_to_tensor(Image.open(file)).float() - image
    ours = result_of(Node("jpeg", quality), image, back_end).float() - image
    # kornia rounds softly, so that gradients pass, and so its artefacts are a little weaker.
    assert 0.75 < ours.std() / theirs.std() < 1.05
    assert np.corrcoef(ours.flatten(), theirs.flatten())[0, 1] > 0.9


def test_perspective_matches_opencv_and_moves_each_corner_inwards(back_end):
    corners = np.float32([[0, 0], [56, 0], [56, 40], [0, 40]]) - 0.5
    root = Node("perspective", 0.5)
    moved = seeded(TreeTransform(root), (photo(), KeyPoints(corners, canvas_size=(40, 56))))[1]
    inwards = (moved.numpy() - corners) / (np.float32([27.5, 19.5]) - corners)
    assert 0 < inwards.min() < inwards.max() < 0.5
    matrix = cv2.getPerspectiveTransform(corners, moved.numpy())
    theirs = cv2.warpPerspective(
        photo().permute(1, 2, 0).numpy() / np.float32(255), matrix, (56, 40)
    )
    ours = result_of(root, photo() / 255, back_end)
    assert levels_apart(ours, torch.from_numpy(theirs).permute(2, 0, 1)).mean() < 0.3


def test_elastic_is_torchvisions_with_a_smooth_field_of_the_stated_size(back_end):
    y, x = torch.meshgrid(torch.arange(40.0), torch.arange(56.0), indexing="ij")
    root, ramps = Node("elastic", 0.08), torch.stack([x, y, x])
    shifts = (result_of(root, ramps / 64, back_end) * 64 - ramps)[:2]
    inner = (..., slice(4, -4), slice(4, -4))  # Further out, the ramps show fill.
    assert 0.03 * 40 < shifts[inner].norm(dim=0).max() <= 0.08 * 40
    assert shifts[inner].diff(dim=2).abs().max() < 0.8
    field = shifts.permute(1, 2, 0)[None] * 2 / torch.tensor([56, 40])
    apart = levels_apart(result_of(root, photo(), back_end), F.elastic(photo(), field))
    assert apart[inner].max() <= 1


@pytest.mark.parametrize("op", ["zoom", "perspective", "elastic"])
def test_they_share_one_resampling_with_their_neighbours(back_end, op):
    root = sequence(exactly("rotate", 30), exactly(op, 0), exactly("rotate", -30))
    assert torch.equal(result_of(root, photo(), back_end), photo())
