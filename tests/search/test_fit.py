import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, KeyPoints, Mask

import augforest
from augforest import Node
from augforest.data import samples
from augforest_vision import TreeTransform, register_op
from augforest_vision.domain import Vision
from tests.helpers import needs_cuda
from tests.search.toy import bars, fit, linear

BOX = BoundingBoxes([[1, 1, 4, 4]], format="XYXY", canvas_size=(8, 8))
POINT = KeyPoints([[1, 1]], canvas_size=(8, 8))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_it_finds_the_symmetry_that_training_data_lacks(device, tmp_path):
    policy = fit(train=bars(64, 0, 0), val=bars(200, 1), ops=None, max_depth=2, device=device)
    assert isinstance(policy, TreeTransform)
    assert policy.root.op == next(iter(policy.importances())) == "horizontal_flip"
    assert not {node.op for node in policy.root.nodes()} & {"vertical_flip", "rotate90"}
    assert policy.root.depth <= 2
    tried = {candidate.node.op for candidate in policy.report.steps[0].candidates}
    assert "rotate" in tried
    assert not tried & {"color", "hue", "grayscale"}  # They do nothing to grey images.
    policy.save(tmp_path / "policy.json")
    loaded = augforest.load(tmp_path / "policy.json")
    assert str(loaded) == str(policy)
    assert loaded.provenance["train_samples"] == 64


@pytest.mark.parametrize("ops", [["vertical_flip"], ["color"]])
def test_it_adds_nothing_where_no_op_helps(ops):
    policy = fit(train=bars(200, 0), val=bars(200, 1), ops=ops, epochs=2)
    assert policy.root == Node("identity")
    assert policy.importances() == {}


def test_it_adds_nothing_for_a_model_that_has_learnt_nothing():
    generator = torch.Generator().manual_seed(0)
    images = torch.rand(2, 400, 1, 8, 8, generator=generator)
    train, val = ([(image, i % 4) for i, image in enumerate(part)] for part in images)
    assert fit(train=train, val=val, ops=None, epochs=2).root == Node("identity")


def test_ops_may_be_nodes_sets_of_ops_or_registered():
    register_op("mirror", v2.functional.horizontal_flip)
    either = Node("any_of", choices=[Node("mirror"), Node("horizontal_flip")])
    for option in ("mirror", either):
        ops = [option, Node("rotate", 90)]
        policy = fit(train=bars(64, 0, 0), val=bars(200, 1), ops=ops, max_depth=1)
        assert policy.root.op == getattr(option, "op", option)


class Noisy(torch.utils.data.Dataset):
    """Draws from every global generator."""

    pairs = bars(48, 0)

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        image, label = self.pairs[index]
        return image * (3 + random.random() + np.random.rand() + torch.rand(())) / 6, label


def random_states():
    cuda = [state.tolist() for state in torch.cuda.get_rng_state_all()]
    numpy = np.random.get_state()
    return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist(), cuda


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("search", ["race", "paper"])
def test_a_seed_repeats_the_fit_and_no_global_state_moves(search, device):
    def evidence(seed):
        torch.rand(3), random.random(), np.random.rand()
        before = random_states()
        policy = fit(
            lambda: nn.Sequential(nn.Dropout(0.1), linear()),
            Noisy(),
            ops=["gaussian_noise", "sample_pairing", "rotate"],
            search=search,
            seed=seed,
            device=device,
        )
        assert random_states() == before
        return policy.report.steps

    assert evidence(3) == evidence(3) != evidence(4)


def test_the_users_data_and_model_stay_as_they_were():
    model = nn.Sequential(nn.BatchNorm2d(1), linear()).eval()
    weights, pairs = copy.deepcopy(model.state_dict()), bars(48, 0)
    with torch.no_grad():
        fit(
            lambda: model,
            pairs,
            pre_transform=lambda image: image.mul_(0.5),
            post_transform=v2.Normalize([0.5], [0.2], inplace=True),
        )
    assert not model.training
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    torch.testing.assert_close(pairs, bars(48, 0), rtol=0, atol=0)


def test_the_model_gets_float_batches_after_both_transforms():
    seen = []

    def make_model():
        model = linear(inputs=16)
        model.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
        return model

    pairs = [(np.full((9, 7), 51, np.uint8), label % 4) for label in range(33)]
    val = [(image + 1, label) for image, label in pairs[:5]]
    resize = v2.Compose([v2.ToImage(), v2.Resize((4, 4))])
    fit(make_model, pairs, val, pre_transform=resize, post_transform=torch.neg)
    assert {(tuple(batch.shape[1:]), batch.dtype) for batch in seen} == {((1, 4, 4), torch.float32)}
    assert torch.allclose(seen[0], torch.tensor(-0.2))
    assert {len(batch) for batch in seen} == {8, 11, 5}


@pytest.fixture
def folder(tmp_path):
    for index, (image, label) in enumerate(bars(64, 0, 0)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        picture = v2.functional.to_pil_image(image).resize((8 + index, 30), Image.NEAREST)
        picture.save(tmp_path / str(label) / f"{index}.png")
    return ImageFolder(tmp_path)


def test_an_image_folder_of_mixed_sizes_needs_only_a_pre_transform(folder):
    with pytest.raises(ValueError, match=r"(?s)pre_transform=v2.Resize.*sample 1 of train"):
        fit(train=folder)
    val = [(v2.functional.to_pil_image(x).convert("RGB"), y) for x, y in bars(100, 1)]
    policy = fit(lambda: linear(inputs=192), folder, val, pre_transform=v2.Resize((8, 8)))
    assert policy.root.op == "horizontal_flip"


def test_data_past_the_cache_is_streamed_to_the_same_result(monkeypatch):
    expected = fit(train=bars(200, 0), epochs=2).report.steps
    alive, most_alive, prepare = weakref.WeakValueDictionary(), [0], Vision.prepare

    def counted(*args):
        item, label = prepare(*args)
        alive[id(item)] = item
        most_alive[0] = max(most_alive[0], len(alive))
        return item, label

    gc.collect()
    monkeypatch.setattr(Vision, "prepare", counted)
    monkeypatch.setattr(samples, "CACHE_BYTES", 10 * 64 * 4)
    assert fit(train=bars(200, 0), epochs=2).report.steps == expected
    assert most_alive[0] <= 10 + 32


@pytest.mark.parametrize(
    ("task", "outputs", "relabel"),
    [
        ("classes", 1, lambda y: y % 2),
        ("classes", 4, lambda y: np.array([y], np.uint8)),
        ("binary", 2, lambda y: float(y % 2)),
        ("multilabel", 2, lambda y: torch.tensor([y % 2, y // 2 if y else torch.nan])),
        ("regression", 1, lambda y: y / 4),
    ],
)
def test_the_task_follows_from_the_labels(task, outputs, relabel):
    train, val = ([(x, relabel(y)) for x, y in part] for part in (bars(96, 0, 0), bars(200, 1)))
    policy = fit(lambda: linear(outputs), train, val, epochs=20, max_depth=2)
    assert policy.provenance["task"] == task
    assert policy.root.op == "horizontal_flip"
    assert fit(lambda: linear(outputs), train, epochs=1).provenance["val_samples"] in (23, 24, 25)


def test_an_op_that_breaks_the_model_loses():
    register_op("poison", lambda image: image * 0)
    policy = fit(
        train=bars(64, 0, 0),
        val=bars(100, 1),
        ops=["poison", "horizontal_flip"],
        post_transform=lambda batch: batch / batch.amax((1, 2, 3), keepdim=True),
    )
    assert policy.root.op == "horizontal_flip"
    assert set(policy.importances()) == {"horizontal_flip"}


def test_only_a_subset_of_a_large_data_set_is_read():
    read = set()

    class Large:
        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            read.add(index)
            return Noisy.pairs[index % 48][0] * (1 - index / 2e6), index % 4

    provenance = fit(train=Large(), val=Large(), max_samples=60, epochs=1).provenance
    assert (provenance["train_samples"], provenance["val_samples"]) == (60, 30)
    assert len(read) <= 91
    assert max(read) > 500_000


def test_progress_shows_only_when_asked_for(capsys):
    fit()
    assert capsys.readouterr() == ("", "")
    fit(progress=True)
    assert "fit_tree: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"make_model": linear()}, "lambda: MyModel"),
        ({"make_model": lambda: None}, "must return an nn.Module"),
        ({"make_model": lambda: linear().requires_grad_(False)}, "nothing to train"),
        ({"make_model": lambda: linear(3)}, "returns 3 values a sample, but the labels need 4"),
        ({"train": DataLoader(bars(8, 0))}, "loader.dataset"),
        ({"train": "images/"}, "ImageFolder"),
        ({"train": []}, "train is empty"),
        ({"train": [{"image": 1}]}, r"\(image, label\) pairs"),
        ({"train": bars(4, 0)}, "no class has a second sample"),
        ({"train": [(x, "cat") for x, _ in bars(8, 0)]}, "number the classes"),
        ({"train": [(x, y - 1) for x, y in bars(8, 0)]}, "from 0 up"),
        ({"train": [(x, 1) for x, _ in bars(8, 0)]}, "every label is 1"),
        ({"train": [(x * 4 - 2, y) for x, y in bars(8, 0)]}, "before Normalize"),
        ({"train": [(x, Mask(x[0] > 0.4)) for x, _ in bars(8, 0)]}, "a Mask.*cannot yet move"),
        ({"train": [(x, (x > 0.4).float()) for x, _ in bars(8, 0)]}, r"shape \(1, 8, 8\)"),
        ({"train": [(x, x[0].tolist()) for x, _ in bars(8, 0)]}, r"shape \(8, 8\)"),
        ({"train": [(x, Image.new("L", (8, 8), y)) for x, y in bars(8, 0)]}, "cannot yet move"),
        ({"train": [(x, BOX) for x, _ in bars(8, 0)]}, "a BoundingBoxes"),
        ({"train": [(x, {"boxes": BOX.data}) for x, _ in bars(8, 0)]}, "cannot yet move"),
        ({"train": [(x, (y, POINT)) for x, y in bars(8, 0)]}, "cannot yet move"),
        ({"train": [(x, [BOX]) for x, _ in bars(8, 0)]}, "cannot yet move"),
        ({"val": bars(8, 0, side=9)}, "images differ"),
        ({"ops": ["rotat"]}, r"ops\[0\].*'rotate'"),
        ({"ops": []}, "nothing to search"),
        ({"search": "grid"}, "search must be"),
        ({"task": "binary"}, "0, 1 or NaN"),
        ({"objective": "simclr"}, "objective must be"),
        ({"objective": "semi_supervised"}, "needs a data set as unlabeled="),
        ({"unlabeled": bars(8, 0)}, "no use for unlabeled"),
        ({"objective": "contrastive", "ops": ["color"]}, "views are equal"),
        ({"budget": "10m"}, "number of seconds"),
        ({"budget": float("nan")}, "number of seconds"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"max_samples": 0.5}, "max_samples must be"),
        ({"optimizer": torch.optim.SGD(linear().parameters())}, "lambda parameters"),
        ({"optimizer": torch.optim.SGD, "train_fn": print}, "leave out optimizer"),
        ({"search": "exhaustive", "ops": None}, "list a few nodes"),
        ({"epochs": 0}, "epochs must be"),
        ({"max_depth": 2.5}, "max_depth must be"),
        ({"post_transform": lambda batch: batch / 0}, "diverged"),
    ],
)
def test_bad_arguments_name_the_cause_and_the_cure(arguments, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        fit(**arguments)
