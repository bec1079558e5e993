"""Masks, boxes, keypoints and videos. The references are torchvision, and the image itself."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask, Video

import augforest
from augforest import Node, sequence
from augforest_vision import ColourOrGrey, ForestTransform, TreeTransform, register_op
from augforest_vision.ops import OPS
from tests.helpers import needs_cuda, photo, trees

SIZE = 40, 56
WARPS = [name for name, op in OPS.items() if op.family in ("flip", "shift", "tilt")]
# Brightness by 0 changes no pixel, but ends a resampling.
STEPS = [*(Node(name, OPS[name].trials[-1]) for name in WARPS), *[Node("brightness", 0)] * 3]
PATHS = st.lists(st.sampled_from(STEPS), min_size=1, max_size=4).map(lambda ops: sequence(*ops))
STRAIGHT_PATHS = PATHS.filter(lambda root: all(node.op != "elastic" for node in root.nodes()))


def boxes_in(name, dtype=torch.float32):
    name = BoundingBoxFormat[name]
    values, usual = torch.tensor([[20.0, 12, 34, 22], [2, 4, 12, 38]]), BoundingBoxFormat.XYXY
    if tv_tensors.is_rotated_bounding_format(name):
        values, usual = torch.tensor([[28.0, 19, 14, 8, 25]]), BoundingBoxFormat.CXCYWHR
    values = F.convert_bounding_box_format(values, usual, name)
    return BoundingBoxes(values.to(dtype), format=name, canvas_size=SIZE)


def outline(boxes):
    """Corners in any order, since one rotated box has several spellings."""
    if not tv_tensors.is_rotated_bounding_format(boxes.format):
        return boxes.data
    return F.convert_bounding_box_format(boxes, new_format="XYXYXYXY").view(-1, 4, 2).sort(1).values


@pytest.mark.parametrize("name", BoundingBoxFormat.__members__)
@pytest.mark.parametrize(
    ("node", "peer"),
    [
        (Node("horizontal_flip"), F.horizontal_flip),
        (Node("vertical_flip"), F.vertical_flip),
        (Node("rotate", (20, 20)), lambda x: F.rotate(x, 20)),
        (Node("translate_x", (-0.125, -0.125)), lambda x: F.affine(x, 0, [-7, 0], 1, [0, 0])),
    ],
)
def test_boxes_of_every_format_move_as_in_torchvision(name, node, peer):
    boxes = boxes_in(name)
    _, ours = TreeTransform(node)(photo(*SIZE), boxes)
    assert (ours.format, ours.canvas_size, ours.dtype) == (boxes.format, SIZE, torch.float32)
    torch.testing.assert_close(outline(ours), outline(peer(boxes)), atol=1e-3, rtol=0)


def test_whole_numbers_stay_whole_and_flip_as_in_torchvision():
    points = KeyPoints(torch.tensor([[[3, 5], [50, 39]]]), canvas_size=SIZE)
    sample = photo(*SIZE), boxes_in("XYWH", torch.long), points, Mask(photo(*SIZE).long())
    for ours, theirs in zip(TreeTransform(Node("horizontal_flip"))(sample), sample, strict=True):
        assert type(ours) is type(theirs)
        assert torch.equal(ours, F.horizontal_flip(theirs))


@given(PATHS, st.sampled_from(["constant", "symmetric"]), st.integers(0, 999))
def test_a_mask_is_moved_as_its_image_is(root, padding_mode, seed):
    torch.manual_seed(seed)
    policy = TreeTransform(root, interpolation="nearest", padding_mode=padding_mode)
    image = F.resize(torch.randint(1, 256, (1, 5, 7), dtype=torch.uint8), SIZE, 0)
    image, mask = policy(image, Mask(image[0].long()))
    assert torch.equal(image[0].long(), mask)


@given(STRAIGHT_PATHS, st.integers(0, 999))
def test_a_box_and_a_keypoint_stay_on_their_object(root, seed):
    torch.manual_seed(seed)
    image = torch.zeros(1, *SIZE, dtype=torch.uint8)
    image[:, 17:24, 24:33] = 255
    box = BoundingBoxes([[24.0, 17, 33, 24]], format="XYXY", canvas_size=SIZE)
    point = KeyPoints([[28.0, 20.0]], canvas_size=SIZE)
    image, box, point = TreeTransform(root, padding_mode="symmetric")(image, box, point)
    if (image > 127).any():
        seen = masks_to_boxes(image > 127)[0] + torch.tensor([0, 0, 1, 1])
        assert (seen[:2] >= box[0, :2] - 1.5).all()
        assert (seen[2:] <= box[0, 2:] + 1.5).all()
    if root.depth == 1 and 8 < point[0, 0] < 48 and 8 < point[0, 1] < 32:
        assert image[0, round(point[0, 1].item()), round(point[0, 0].item())] == 255
        assert (seen - box[0]).abs().max() < 2.5


def test_what_left_the_frame_does_not_come_back():
    steps = Node("translate_x", (-0.5, -0.5)), Node("invert"), Node("rotate", (30, 30))
    policy = TreeTransform(sequence(*steps, Node("translate_x", (0.5, 0.5))))
    sample = {"image": photo(*SIZE), "boxes": boxes_in("XYXY"), "labels": torch.tensor([1, 2])}
    assert v2.Compose([policy, v2.SanitizeBoundingBoxes()])(sample)["labels"].tolist() == [1]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.int64, torch.float32])
def test_a_mask_has_its_own_fill_and_no_new_values(dtype):
    policy = TreeTransform(sequence(Node("rotate", 30), Node("invert"), Node("cutout")), fill=0.5)
    mask = Mask((torch.rand(2, *SIZE) < 0.5).mul(7).to(dtype))
    _, moved = policy.with_settings(mask_fill=255)(F.to_pil_image(photo(*SIZE)), mask)
    assert (moved.dtype, set(moved.flatten().tolist())) == (dtype, {0, 7, 255})
    with pytest.raises(ValueError, match="cannot hold mask_fill=-1"):
        policy.with_settings(mask_fill=-1)(photo(*SIZE), Mask(mask.bool()))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_each_mask_of_a_batch_follows_its_own_image_in_a_forest_too(device):
    images = torch.randint(1, 256, (16, 1, 8, 8), dtype=torch.uint8, device=device)
    turn = TreeTransform(sequence(Node("rotate90", p=0.7), Node("translate", (-0.3, 0.3))))
    for policy in (turn, ForestTransform({"a": turn, "b": Node("vertical_flip")}, mixture=True)):
        moved, masks, label = policy(images, Mask(images[:, 0]), "label")
        assert torch.equal(moved[:, 0], masks)
        assert (type(masks), label, torch.equal(moved, images)) == (Mask, "label", False)


@given(trees(tuple(set(OPS) - {"sample_pairing"})))
def test_a_video_has_one_draw_for_all_its_frames(root):
    policy, frames = TreeTransform(root), torch.stack([photo(12, 16), photo(12, 16).flip(0)])
    torch.manual_seed(0)
    video = policy(Video(frames))
    assert type(video) is Video
    for frame, result in zip(frames, video, strict=True):
        torch.manual_seed(0)
        assert torch.equal(policy(frame), result)


def test_each_video_of_a_batch_has_its_own_draw():
    clips = Video(photo(8, 8).repeat(12, 2, 1, 1, 1))
    turn = Node("rotate", (-90, 90))
    forest = ForestTransform({"colour": turn, "grey": Node("identity")}, grouper=ColourOrGrey())
    for result in (TreeTransform(turn)(clips), forest(clips)):
        assert torch.equal(result[:, 0], result[:, 1])
        assert len(result.flatten(1).unique(dim=0)) == 12


def test_a_users_op_must_say_that_it_moves_no_pixel():
    sample = photo(*SIZE), boxes_in("XYXY")
    register_op("mine", torch.sqrt)
    with pytest.raises(ValueError, match="moves_pixels=False"):
        TreeTransform(Node("mine", p=0))(sample)
    register_op("mine", torch.sqrt, moves_pixels=False)
    assert torch.equal(TreeTransform(Node("mine"))(sample)[1], sample[1])


@pytest.mark.parametrize("name", ["flip_and_crop", "randaugment", "trivialaugment", "autoaugment"])
@pytest.mark.parametrize("batch", [(), (40,)])
def test_a_class_mask_gets_no_label_that_it_did_not_have(name, batch):
    policy, image = augforest.load(name), photo(16, 16).expand(*batch, -1, -1, -1)
    mask = Mask(torch.randint(3, 5, (*batch, 16, 16)))
    assert all(set(policy(image, mask)[1].unique().tolist()) == {3, 4} for _ in range(20))


def test_without_a_fill_image_and_mask_are_mirrored_but_not_beside_boxes(tmp_path):
    image, mask = photo(*SIZE), Mask(photo(*SIZE)[0].clamp_min(1))
    policy = TreeTransform(Node("translate_x", (0.125, 0.125)))
    for moved, original in zip(policy(image, mask), (image, mask), strict=True):
        assert torch.equal(moved, F.pad(original, [7, 0], padding_mode="symmetric")[..., :56])
    policy.with_settings(mask_fill=0).save(tmp_path / "policy.json")
    black = augforest.load(tmp_path / "policy.json")(image, mask)
    for moved in (*black, *policy(image, mask, boxes_in("XYXY"))[:2], policy(image)):
        assert not moved[..., :7].any()


@pytest.mark.parametrize("gradients", [False, True])
def test_sample_pairing_shows_no_other_image_beside_targets(gradients):
    policy = TreeTransform(Node("sample_pairing", 0.5))
    images = torch.rand(3, 3, *SIZE, requires_grad=gradients)
    assert torch.equal(policy(images, Mask(torch.ones(3, *SIZE)))[0], images)
    assert all(torch.equal(policy(image, boxes_in("XYXY"))[0], image) for image in images)
    assert not torch.equal(policy(images), images)


@pytest.mark.parametrize("gradients", [False, True])
def test_the_frames_of_a_video_share_their_noise_and_videos_do_not(gradients):
    clips = Video(torch.full((3, 4, 1, 16, 16), 0.5), requires_grad=gradients)
    noisy = TreeTransform(Node("gaussian_noise", 0.1))(clips).detach()
    assert torch.equal(noisy, noisy[:, :1].expand_as(noisy))
    assert len(noisy[:, 0].unique(dim=0)) == 3
    assert noisy.std() == pytest.approx(0.1, rel=0.1)
