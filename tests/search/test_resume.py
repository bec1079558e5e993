"""Budgets, checkpoints and Ctrl-C."""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from augforest import Node
from tests.search.toy import bars, evidence, fit, linear, watched

DATA = {"train": bars(64, 0, 0), "val": bars(48, 1)}
OPS = ["horizontal_flip", "invert", "translate", "brightness", "contrast", "cutout"]


def counted_fit(stop_at=None, **options):
    calls = itertools.count()

    def on_forward(*args):
        if next(calls) == stop_at:
            raise KeyboardInterrupt

    policy = fit(watched(on_forward), **DATA, **{"ops": OPS, **options})
    return policy, next(calls)


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.mark.parametrize("search", ["race", "paper", "retrain"])
@settings(max_examples=5)
@given(share=st.floats(0.05, 0.99))
def test_ctrl_c_keeps_finished_work_even_without_a_checkpoint(search, share):
    options = {"search": search} | ({"ops": OPS[:2]} if search == "retrain" else {})
    whole, calls = counted_fit(**options)
    stop_at = int(share * calls)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        counted_fit(stop_at, **options)
    folder = re.search("checkpoint='(.*)'", interrupt.value.__notes__[0])[1]
    resumed, resumed_calls = counted_fit(checkpoint=folder, **options)
    assert evidence(resumed) == evidence(whole)
    longest_trial = 12 * 3 + 1
    assert resumed_calls <= calls - stop_at + longest_trial


def test_a_killed_search_resumes_in_another_process(tmp_path):
    script = f"""
import itertools, os
from tests.search.test_resume import *
calls = itertools.count()
model = watched(lambda *args: os._exit(9) if next(calls) == 110 else None)
fit(model, **DATA, ops=OPS, checkpoint={str(tmp_path / "search")!r})"""
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", script], cwd=root, check=False).returncode == 9
    whole, calls = counted_fit()
    resumed, resumed_calls = counted_fit(checkpoint=tmp_path / "search")
    assert evidence(resumed) == evidence(whole)
    assert resumed_calls < calls - 70
    assert counted_fit(checkpoint=tmp_path / "search")[1] == 1  # the check of the model's output
    assert not list((tmp_path / "search").glob("*weights*"))
    assert not list((tmp_path / "tmp").iterdir())


def one_pixel_changed():
    pairs = bars(64, 0, 0)
    pairs[40][0][0, 0, 0] = 0
    return pairs


def own_loop(rate):
    return lambda model, loader, epochs: model[1].bias.data.add_(rate)


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({}, {"train": one_pixel_changed()}, "training data"),
        ({}, {"val": [(x, (y + 1) % 4) for x, y in DATA["val"]]}, "held-out data"),
        ({}, {"pre_transform": torch.sqrt}, "training data"),
        ({}, {"make_model": lambda: nn.Sequential(nn.Dropout(), linear())}, "model"),
        ({}, {"seed": 1}, "seed"),
        ({}, {"epochs": 2}, "epochs"),
        ({}, {"ops": ["invert"]}, "ops"),
        ({}, {"learning_rate": 0.01}, "learning_rate"),
        (
            {"post_transform": lambda x: x * 2},
            {"post_transform": lambda x: x * 3},
            "post_transform",
        ),
        ({"loss": nn.CrossEntropyLoss()}, {"loss": nn.CrossEntropyLoss(torch.arange(4.0))}, "loss"),
        ({"metric": lambda z, y: z.mean()}, {"metric": lambda z, y: z.std()}, "metric"),
        ({"train_fn": own_loop(0.1)}, {"train_fn": own_loop(0.2)}, "train_fn"),
    ],
)
def test_a_checkpoint_of_other_work_is_refused_and_left_alone(before, after, named, tmp_path):
    options = {**DATA, "epochs": 1, "checkpoint": tmp_path / "search"}
    expected = evidence(fit(**options | before))
    with pytest.raises(ValueError, match=f"another .*{named}"):
        fit(**options | after)
    assert evidence(fit(**options | before)) == expected


@pytest.mark.parametrize("pattern", ["*.json", "trial-*"])
def test_a_damaged_checkpoint_is_named(pattern, tmp_path):
    fit(checkpoint=tmp_path)
    next(tmp_path.glob(pattern)).write_bytes(b"\xff{")
    with pytest.raises(ValueError, match="damaged"):
        fit(checkpoint=tmp_path)


def test_a_file_is_never_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "policy.json").write_text("mine")
    with pytest.raises(ValueError, match="name a folder"):
        fit(checkpoint=path)
    assert path.read_text() == "mine"


@pytest.mark.filterwarnings("ignore:budget")
@pytest.mark.parametrize("search", ["race", "paper", "retrain", "exhaustive"])
@settings(max_examples=8)
@given(budget=st.integers(0, 220))
def test_a_budget_ends_the_search_and_a_larger_one_finishes_it(search, budget, monkeypatch):
    """The clock ticks once for each batch."""
    clock = [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    make_model = watched(lambda *args: clock.append(clock.pop() + 1))
    few = {} if search == "race" else {"ops": OPS[:2], "max_depth": 1}
    options = {**DATA, "ops": OPS, "search": search, **few}
    whole = fit(make_model, **options)
    with tempfile.TemporaryDirectory() as folder:
        cut = fit(make_model, **options, budget=budget, checkpoint=folder)
        assert cut.report.seconds <= budget + 1
        assert cut.report.out_of_time == ("budget ran out" in str(cut.report))
        assert cut.report.out_of_time or evidence(cut) == evidence(whole)
        assert evidence(fit(make_model, **options, checkpoint=folder)) == evidence(whole)


def test_half_the_time_gives_the_best_tree_so_far_and_none_gives_a_warning(monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    make_model = watched(lambda *args: clock.append(clock.pop() + 1))
    seconds = fit(make_model, **DATA, ops=OPS).report.seconds
    assert fit(make_model, **DATA, ops=OPS, budget=seconds / 2).root.op == "horizontal_flip"
    with pytest.warns(UserWarning, match="ran out before any op"):
        assert fit(make_model, **DATA, budget=3).root == Node("identity")
