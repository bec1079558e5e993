from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import augforest
from augforest.cli import main

QUICK = ["--epochs", "1", "--device", "cpu"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_images(folder, count=6):
    generator = np.random.default_rng(count)
    for name in ("cats", "Ünïcode dogs"):
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            pixels = generator.integers(0, 256, (16, 16 + number, 3), np.uint8)
            Image.fromarray(pixels).save(Path(folder, name, f"{number}.PNG"))


def write_graphs(folder):
    Path(folder).mkdir(parents=True)
    edges = (f"{n}, {n + 1}\n{n + 1}, {n}\n" for n in range(1, 96) if n % 4)
    Path(folder, "TOY_A.txt").write_text("".join(edges))
    Path(folder, "TOY_graph_indicator.txt").write_text(
        "".join(f"{n // 4 + 1}\n" for n in range(96))
    )
    Path(folder, "TOY_graph_labels.txt").write_text("0\n1\n" * 12)


def test_it_fits_images_and_never_reads_the_test_part(capsys):
    write_images("data/train")
    write_images("data/val", 2)
    Path("data/test/cats").mkdir(parents=True)
    Path("data/train/.ipynb_checkpoints").mkdir()
    for junk in ("test/cats/1.png", "train/cats/._1.png", "train/.ipynb_checkpoints/1.png"):
        Path("data", junk).write_text("no image")
    assert main(["fit", "data", "-o", "out/p.json", *QUICK]) == 0
    policy = augforest.load("out/p.json")
    assert (policy.provenance["train_samples"], policy.provenance["val_samples"]) == (12, 4)
    printed = capsys.readouterr()
    assert str(policy) in printed.out
    assert "skipped 2 (hidden), 1 (in test/)" in printed.err
    assert [path.name for path in Path("out").iterdir()] == ["p.json"]


def test_it_fits_a_tu_data_set_and_leaves_it_as_it_was():
    write_graphs("TOY/raw")
    assert main(["fit", "TOY", *QUICK]) == 0
    assert augforest.load("policy.json").domain == "graph"
    assert len(list(Path("TOY").rglob("*"))) == 4


def test_show_and_list(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == augforest.list_policies()
    pytest.importorskip("matplotlib").use("agg")
    assert main(["show", "cifar10", "--plot", "tree.png"]) == 0
    assert "horizontal_flip" in capsys.readouterr().out
    assert Image.open("tree.png").width > 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent"], "does not exist"),
        (["fit", "empty"], "a subfolder of images for each class"),
        (["fit", "data"], "broken.jpg is no image"),
        (["fit", "data", "-o", "mine.json"], "--force"),
        (["fit", "sound", "--epochs", "0"], "epochs must be"),
        (["show", "mine.json"], "not valid JSON"),
        (["show", "cifar"], "Did you mean 'cifar10'"),
        (["show", "absent.json"], "No such file"),
    ],
)
def test_an_error_is_one_line(arguments, message, capsys):
    write_images("data")
    write_images("sound")
    Path("empty").mkdir()
    for path in ("mine.json", "data/cats/broken.jpg"):
        Path(path).write_text("mine")
    assert main(arguments) == 1
    printed = capsys.readouterr().err
    assert printed.splitlines()[-1].startswith("augforest: ")
    assert message in printed.splitlines()[-1]
    assert "Traceback" not in printed
    assert Path("mine.json").read_text() == "mine"


def test_the_users_own_files_in_the_checkpoint_folder_stay():
    write_graphs("TOY")
    mine = [Path("policy.json.checkpoint", name) for name in ("notes.txt", "search-0/trial-1.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert main(["fit", "TOY", *QUICK]) == 0
    assert sorted(p for p in Path("policy.json.checkpoint").rglob("*") if p.is_file()) == mine


def test_the_policy_for_12_bit_files_has_their_white_level():
    generator = np.random.default_rng(0)
    for number in range(8):
        Path("data", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 4000, (16, 16), np.uint16)
        Image.fromarray(pixels).save(Path("data", "ab"[number % 2], f"{number}.png"))
    assert main(["fit", "data", *QUICK]) == 0
    assert augforest.load("policy.json").settings["white_level"] == 4095
