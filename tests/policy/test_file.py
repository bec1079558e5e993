import json
import os
import re

import pytest
import torch
from hypothesis import given

import augforest
from augforest import Node, sequence
from augforest_vision import TreeTransform
from tests.helpers import photo, trees

TEXT = """{
  "format": "augforest", "version": 1, "domain": "vision",
  "settings": {"interpolation": "nearest", "fill": 1.0},
  "units": {"rotate": "degrees"},
  "tree": {
    "op": "invert", "p": 1.0,
    "left": {"op": "rotate", "magnitude": [-10.0, 10.0], "p": 0.25},
    "right": {"op": "cutout", "magnitude": 0.5, "p": 0.75}
  }
}"""
TREE = Node("invert", None, 1, Node("rotate", (-10, 10), 0.25), Node("cutout", 0.5, 0.75))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.json"


@given(root=trees())
def test_a_saved_policy_comes_back_whole(path, root):
    saved = TreeTransform(root, interpolation="nearest", fill=(0.1, 0.2, 0.3))
    saved.annotate({"rotate": 0.5}, {"note": 'Größe "1"\n</b>', "nothing": None})
    saved.save(path)
    loaded = augforest.load(path)
    assert type(loaded) is TreeTransform
    assert (loaded.root, loaded.settings) == (saved.root, saved.settings)
    assert (loaded.importances(), loaded.provenance) == (saved.importances(), saved.provenance)
    results = []
    for policy in (saved, loaded):
        torch.manual_seed(1)
        results.append(policy(photo().expand(4, -1, -1, -1)))
    assert torch.equal(*results)


def test_the_file_spells_out_defaults_and_units(path):
    TreeTransform(Node("rotate")).save(path)
    fields = json.loads(path.read_text())
    assert fields["tree"] == {"op": "rotate", "magnitude": 15, "p": 1}
    assert fields["units"] == {"rotate": "degrees"}
    assert fields["settings"] == {
        "interpolation": "bilinear",
        "fill": 0,
        "padding_mode": "constant",
    }


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace(".0", "").encode(),
        TEXT.replace('"version": 1', '"version": 1.0').encode(),
        TEXT.replace('"p": 1.0,', '"magnitude": null,').encode(),
    ],
)
def test_a_file_edited_by_hand_loads_alike(path, content):
    path.write_bytes(content)
    policy = augforest.load(path)
    assert policy.root == TREE
    assert policy.settings == {"interpolation": "nearest", "fill": 1.0, "padding_mode": "constant"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"op": "rotate"', '"op": "Rotat"', r"tree\.left \('Rotat'\): unknown op.*'rotate'"),
        ("0.75", "0.7", r"tree \('invert'\).*sum to 0.95"),
        ("0.75", "NaN", r"tree\.right\.p: .*finite"),
        ("0.5,", "NaN,", r"tree\.right \('cutout'\): .*finite"),
        ("0.5,", "1e999,", r"tree\.right \('cutout'\): .*finite"),
        ("0.5,", "9" * 400 + ",", r"tree\.right \('cutout'\): .*too large"),
        ("0.5,", '"0,5",', r"tree\.right \('cutout'\): .*must be a number"),
        ("0.5,", "16,", r"tree\.right \('cutout'\): .*use 0 to 1"),
        ('"magnitude": 0.5', '"magnitud": 0.5', r"tree\.right\.magnitud: .*'magnitude'"),
        ('"op": "cutout"', '"opp": "cutout"', r"tree\.right\.opp: .*'op'"),
        ('"right"', '"left"', "'left' appears twice in the node 'invert'"),
        ('"version": 1', '"version": 2', "version 2 is newer.*upgrade"),
        ('"version": 1,', "", '"version" must be'),
        ('"format": "augforest",', "", "not a policy file"),
        ('"vision"', '"os"', "domain 'os'"),
        ('"degrees"', '"radians"', "units.rotate.*'radians'"),
        ('"fill"', '"fil"', "settings.fil.*'fill'"),
        ('"fill": 1.0', '"fill": {}', "fill must be"),
        ('"nearest"', '["nearest"]', "interpolation must be"),
        ("0.75}", "0.75},", "line [89], column"),
    ],
)
def test_a_wrong_file_is_named_with_its_node(path, old, new, message):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{message}"):
        augforest.load(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    for length in range(len(TEXT)):
        path.write_text(TEXT[:length])
        with pytest.raises(ValueError, match=r"policy\.json: .*cut short"):
            augforest.load(path)


def with_tree(tree):
    return '{"format": "augforest", "version": 1, "domain": "vision", "tree": ' + tree + "}"


def chain(depth):
    return '{"op": "invert", "left": ' * (depth - 1) + '{"op": "invert"}' + "}" * (depth - 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_tree(chain(33)), r"tree(\.left){32}: .*at most 32"),
        (with_tree(chain(100_000)), "at most 32"),
        (with_tree(json.dumps({"op": "any_of", "choices": [{}] * 10_000})), "10,000 nodes"),
        (TEXT + " " * 2**23, "8 MiB"),
    ],
    ids=["deep", "very deep", "many nodes", "long"],
)
def test_a_file_past_the_limits_is_refused(path, content, message):
    path.write_text(content)
    with pytest.raises(ValueError, match=message):
        augforest.load(path)


def test_a_tree_at_the_limits_saves_and_loads(path):
    last = Node("any_of", choices=[Node("rotate", (-1 / 3, 1 / 3))] * (10_000 - 32))
    policy = TreeTransform(sequence(*[Node("invert")] * 31, last))
    policy.save(path)
    assert augforest.load(path).root == policy.root


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    path.write_text(TEXT)

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        TreeTransform(Node("equalize")).save(path)
    assert path.read_text() == TEXT
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_links_and_makes_folders(tmp_path):
    target, link = tmp_path / "new" / "policy.json", tmp_path / "latest.json"
    TreeTransform(Node("invert")).save(target)
    target.chmod(0o640)
    link.symlink_to(target)
    TreeTransform(Node("equalize")).save(link)
    assert link.is_symlink()
    assert augforest.load(target).root.op == "equalize"
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_pipe_writes_into_it_and_leaves_it_there(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    policy = TreeTransform(Node("invert"))
    with pytest.raises(OSError, match="reader first"):
        policy.save(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        policy.save(pipe)
        assert reader.read() == policy.file_content()
    assert pipe.is_fifo()
