"""The examples and the manual's code run, on small made-up data where they need any."""

import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import augforest
from examples import demo, fit_graphs, fit_images

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("page", "saved"),
    [
        ("policies", "mine.json"),
        ("images", "gamma.json"),
        ("graphs", "graphs.json"),
        ("training", "digits.json"),
        ("forests", "forest.json"),
        ("gabo", "gabo.safetensors"),
    ],
)
def test_a_pages_code_runs_and_saves_its_policy(page, saved):
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert "Transform(" in repr(augforest.load(saved))


def test_the_demo_saves_a_policy_and_prints_both_accuracies(monkeypatch, capsys):
    monkeypatch.setattr(demo, "SEEDS", range(2))
    demo.main()
    printed = capsys.readouterr().out
    assert str(augforest.load("policy.json")) in printed
    scores = [float(score) for score in re.findall(r"(\d+\.\d)%", printed)]
    assert len(scores) == 2
    assert min(scores) > 80


def test_the_image_example_reports_every_policy(monkeypatch, capsys):
    Path("toy").mkdir()
    images = np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), np.uint8)
    for part in ("train", "test"):
        np.savez(f"toy/{part}.npz", images=images, labels=np.arange(30) % 2)
    for name, value in (("TRAIN", 20), ("VAL", 10), ("EPOCHS", 2)):
        monkeypatch.setattr(fit_images, name, value)
    monkeypatch.setattr(sys, "argv", ["", "toy", "--side", "16", "--seeds", "1", "--compare"])
    fit_images.main()
    assert augforest.load("runs/toy-0.json").provenance["train_samples"] == 20
    assert re.search("none .*learned .*flip and crop .*TrivialAugment", capsys.readouterr().out)


def test_the_graph_example_reports_paired_differences(monkeypatch, capsys):
    with zipfile.ZipFile("TOY.zip", "w") as archive:
        edges = (f"{n}, {n + 1}\n{n + 1}, {n}\n" for n in range(1, 96) if n % 4)
        archive.writestr("TOY/TOY_A.txt", "".join(edges))
        archive.writestr(
            "TOY/TOY_graph_indicator.txt", "".join(f"{n // 4 + 1}\n" for n in range(96))
        )
        archive.writestr("TOY/TOY_graph_labels.txt", "0\n1\n" * 12)
    arguments = ["", "TOY.zip", "--folds", "2", "--epochs", "3", "--batch-size", "4"]
    monkeypatch.setattr(sys, "argv", arguments)
    fit_graphs.main()
    assert augforest.load("runs/TOY-1.json").domain == "graph"
    assert "learned - GraphCL" in capsys.readouterr().out
