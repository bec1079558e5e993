"""The examples and the manual's code run, on small made-up data where they need any."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import augforest
import augforest_graph
import augforest_vision
from examples import demo, fit_graphs, fit_images, pyg_loaders
from tests.search.toy import bars, linear
from tests.test_cli import write_graphs

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The protein page needs structure files, and is run in tests/graph/test_proteins.py.
PAGES = [p for p in MANUAL if "```python" in p.read_text("utf-8") and p.stem != "proteins"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_photos(folder, count=8):
    generator = np.random.default_rng(0)
    for number in range(count):
        Path(folder, "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 256, (20, 24, 3), np.uint8)
        Image.fromarray(pixels).save(Path(folder, "ab"[number % 2], f"{number}.png"))


@pytest.fixture
def given_by_the_reader(monkeypatch):
    """The files and the names that pages leave to their reader, and fits that end quickly."""
    for extra in ("albumentations", "rdkit"):
        pytest.importorskip(extra)
    pytest.importorskip("matplotlib").use("agg")
    write_photos("photos")
    rows = (f"C1{'C' * (2 + n // 2)}1{'ON'[n % 2]},{n % 2}\n" for n in range(20))
    Path("assay.csv").write_text("smiles,active\n" + "".join(rows))

    def shortened(fit, **changes):
        return lambda *arguments, **options: fit(*arguments, **options | changes)

    monkeypatch.setattr(augforest, "fit_tree", shortened(augforest.fit_tree, epochs=1, max_depth=1))
    changes = {"epochs": 1, "update_interval": 1}
    monkeypatch.setattr(augforest, "fit_gabo", shortened(augforest.fit_gabo, **changes))
    sets = {f"{name}_set": bars(24, seed) for seed, name in enumerate(["train", "val", "test"])}
    return {"make_model": linear, **sets}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_code_runs_and_makes_a_policy(page, given_by_the_reader):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(blocks), names := given_by_the_reader)
    assert "Transform(" in repr(names.get("policy") or names["forest"])


def test_every_link_in_the_manual_leads_somewhere():
    for page in MANUAL:
        for file, anchor in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, file, anchor)


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [*augforest.__all__, *augforest_vision.__all__, *augforest_graph.__all__]
    assert [name for name in names if f"`{name}" not in text] == []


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
    write_graphs("TOY")
    shutil.make_archive("TOY", "zip", base_dir="TOY")
    arguments = ["", "TOY.zip", "--folds", "2", "--epochs", "3", "--batch-size", "4"]
    monkeypatch.setattr(sys, "argv", arguments)
    fit_graphs.main()
    assert augforest.load("runs/TOY-1.json").domain == "graph"
    assert "learned - GraphCL" in capsys.readouterr().out


def test_the_pyg_example_trains_with_each_loader(monkeypatch, capsys):
    write_graphs("TOY")
    monkeypatch.setattr(sys, "argv", ["", "TOY", "--epochs", "1"])
    pyg_loaders.main()
    assert len(re.findall(r"training loss \d", capsys.readouterr().out)) == 3


@pytest.mark.filterwarnings("ignore")
def test_the_lightning_example_augments_each_training_batch(monkeypatch, capsys):
    example = pytest.importorskip("examples.lightning_batches")
    for part in ("train", "test"):
        write_photos(f"photos/{part}")
    sizes = []
    augforest_vision.register_op("counted", lambda image: sizes.append(image.shape) or image)
    augforest_vision.TreeTransform(augforest.Node("counted")).save("mine.json")
    monkeypatch.setattr(sys, "argv", ["", "photos", "--policy", "mine.json", "--epochs", "5"])
    monkeypatch.setattr(os, "environ", dict(os.environ))  # Lightning keeps its seed there.
    example.main()
    assert sizes == [(3, 20, 24)] * 40
    assert "Test accuracy" in capsys.readouterr().out


def test_the_timm_example_scores_both_policies(monkeypatch, capsys):
    example = pytest.importorskip("examples.finetune_timm")
    write_photos("photos/train", 32)
    write_photos("photos/val")
    monkeypatch.setattr("timm.create_model", lambda *args, **options: linear(2, 3 * 8 * 8))
    monkeypatch.setattr(sys, "argv", ["", "photos", "--side", "8", "--epochs", "3"])
    example.main()
    assert re.search(r"RandAugment: \d of 8 right\nlearned: \d", capsys.readouterr().out)
