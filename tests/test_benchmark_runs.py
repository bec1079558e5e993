"""The accuracy benchmarks run and resume, on small made-up data."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import augforest
from tests.graph.test_fit import rings


def run_twice(name, arguments, settings, monkeypatch, capsys):
    """What a benchmark prints. The second run must print it again without training."""
    module = importlib.import_module(f"benchmarks.{name}")
    for setting, value in settings.items():
        monkeypatch.setattr(module, setting, value)
    monkeypatch.setattr(sys, "argv", ["", *arguments, "--seeds", "1"])
    module.main()
    printed = capsys.readouterr().out
    monkeypatch.setattr("augforest.training.optimization.Optimization.run", None)
    module.main()
    assert capsys.readouterr().out == printed
    return printed


@pytest.fixture(autouse=True)
def _with_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toy").mkdir()
    images = np.random.default_rng(0).integers(0, 256, (60, 16, 16, 3), np.uint8)
    for part in ("train", "test"):
        np.savez(f"toy/{part}.npz", images=images, labels=np.arange(60) % 2)


def test_the_quality_benchmark_has_every_control(monkeypatch, capsys):
    settings = {"SIZES": (12, 8, 8), "EPOCHS": 1}
    printed = run_twice("quality", ["toy"], settings, monkeypatch, capsys)
    rows = ["none", "flip and crop", "AutoAugment", "random tree", "search=paper", "learned"]
    assert all(f"| {row} |" in printed for row in rows)
    assert augforest.load("runs/quality/toy-0/race.json").provenance["train_samples"] == 12


def test_the_forest_benchmark_scores_the_worst_group(monkeypatch, capsys):
    sizes = dict.fromkeys(["colour", "grey", "satellite"], (8, 4, 4))
    arguments = ["toy", "--satellite", "toy"]
    printed = run_twice("forest", arguments, {"SIZES": sizes, "EPOCHS": 1}, monkeypatch, capsys)
    assert "| toy, average | toy, worst group |" in printed


def test_the_contrastive_benchmark_pairs_its_scores(monkeypatch, capsys):
    settings = {"read_tu": lambda path: rings(60), "EPOCHS": 2, "BATCH_SIZE": 16, "FOLDS": 2}
    assert "learned minus GraphCL" in run_twice("contrastive", ["a"], settings, monkeypatch, capsys)


def test_the_gabo_benchmark_has_every_row(monkeypatch, capsys):
    pytest.importorskip("rdkit")
    rows = (f"C1{'C' * (2 + n // 2)}1{'ON'[n % 2]},{n % 2}\n" for n in range(20))
    Path("toy.csv").write_text("smiles,y\n" + "".join(rows))
    settings = {"SMALL": {"width": 4, "layers": 1}, "BATCH_SIZE": 2, "MOST_EPOCHS": 3}
    printed = run_twice("gabo", ["toy.csv"], settings, monkeypatch, capsys)
    rows = ["FLAG", "GABO, classic", "GABO, GIN minus plain", "fresh, saved encoder and augmenter"]
    assert all(f"| {row} |" in printed for row in rows)
