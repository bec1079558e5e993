"""Budgets, checkpoints and Ctrl-C."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import augforest
from augforest import Node
from augforest_vision import register_op
from augforest_vision.domain import Vision
from tests.search.toy import QUICK, bars, evidence, fit, linear, watched

DATA = {"train": bars(64, 0, 0), "val": bars(48, 1)}
OPS = ["horizontal_flip", "invert", "translate", "brightness", "contrast", "cutout"]

ERRORS = [KeyboardInterrupt, torch.OutOfMemoryError, RuntimeError, SystemExit]
# The passes that check the model, and whether a checkpoint is its own.
CHECKS = 6


def counted_fit(stop_at=None, error=KeyboardInterrupt, **options):
    calls = itertools.count()

    def on_forward(*args):
        if next(calls) == stop_at:
            raise error

    policy = fit(watched(on_forward), **DATA, **{"ops": OPS, **options})
    return policy, next(calls)


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.mark.parametrize("search", ["race", "paper", "retrain"])
@settings(max_examples=5)
@given(share=st.floats(0.45, 0.99), error=st.sampled_from(ERRORS))
def test_an_error_keeps_finished_work_even_without_a_checkpoint(search, share, error):
    options = {"search": search} | ({"ops": OPS[:2]} if search == "retrain" else {})
    whole, calls = counted_fit(**options)
    stop_at = int(share * calls)
    with pytest.raises(error) as interrupt:
        counted_fit(stop_at, error, **options)
    folder = re.search("checkpoint='(.*)'", interrupt.value.__notes__[0])[1]
    resumed, resumed_calls = counted_fit(checkpoint=folder, **options)
    assert evidence(resumed) == evidence(whole)
    longest_trial = 12 * 3 + 1
    assert resumed_calls <= calls - stop_at + longest_trial + CHECKS


def test_an_error_before_any_work_leaves_no_folder_and_a_failing_metric_loses_none(tmp_path):
    with pytest.raises(RuntimeError):
        counted_fit(CHECKS + 2, RuntimeError)
    assert not list((tmp_path / "tmp").iterdir())
    calls = itertools.count()
    options = {"metric": lambda z, y: 1 / (next(calls) < 1), "seeds": 1, **QUICK}
    with pytest.raises(ZeroDivisionError, match="To resume"):
        augforest.compare(linear, [None], DATA["train"], DATA["val"], **options)


def test_an_error_that_no_policy_caused_stops_the_fit():
    options = {"ops": None, "max_depth": 1, "epochs": 2}
    _, calls = counted_fit(**options)
    with pytest.raises(RuntimeError, match="To resume"):
        counted_fit(calls - 6, RuntimeError, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_terminated_search_names_its_folder_and_resumes_in_another_process(tmp_path):
    script = """
import signal
from tests.search.test_resume import *
calls = itertools.count()
model = watched(lambda *args: signal.raise_signal(signal.SIGTERM) if next(calls) == 115 else None)
fit(model, **DATA, ops=OPS)"""
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"TMPDIR": str(tmp_path)}}
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, **options)
    assert ended.returncode == -signal.SIGTERM
    Path(re.search("checkpoint='(.*)'", ended.stderr.decode())[1]).rename(tmp_path / "search")
    whole, calls = counted_fit()
    resumed, resumed_calls = counted_fit(checkpoint=tmp_path / "search")
    assert evidence(resumed) == evidence(whole)
    assert resumed_calls < calls - 70
    assert counted_fit(checkpoint=tmp_path / "search")[1] == CHECKS
    assert not list((tmp_path / "search").glob("*weights*"))
    assert not list((tmp_path / "tmp").iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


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


class Hidden(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.p, self.layers = p, linear()

    def forward(self, images):
        return self.layers(nn.functional.dropout(images, self.p, self.training))


SETTINGS, LATE_RATE = {"decay": 1e-4, "gamma": 2}, 0.1


def reads_globals(model, loader, epochs):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=SETTINGS["decay"])
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = 0.1 if epoch < 5 else LATE_RATE
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda patch, options: options.update(make_model=lambda: Hidden(0.15)), "model"),
        (lambda patch, options: patch.setitem(SETTINGS, "decay", 1e-3), "train_fn"),
        (lambda patch, options: patch.setitem(globals(), "LATE_RATE", 0.2), "train_fn"),
        (lambda patch, options: patch.setitem(SETTINGS, "gamma", 2.1), "op 'mine'"),
        (lambda patch, options: register_op("mine", torch.sqrt), "op 'mine'"),
    ],
)
def test_a_change_that_no_repr_shows_is_refused(change, named, tmp_path, monkeypatch):
    register_op("mine", lambda image: image ** SETTINGS["gamma"])
    options = {"make_model": lambda: Hidden(0.1), "train_fn": reads_globals, "ops": ["mine"]}
    options |= {**DATA, "epochs": 1, "checkpoint": tmp_path / "search"}
    assert evidence(fit(**options)) == evidence(fit(**options))
    change(monkeypatch, options)
    with pytest.raises(ValueError, match=f"another {named}"):
        fit(**options)


def test_a_loop_that_counts_its_calls_or_has_its_own_generator_still_resumes(tmp_path):
    calls, generator = 0, np.random.default_rng()

    def train_fn(model, loader, epochs):
        nonlocal calls
        calls += 1
        model[1].weight.data += torch.from_numpy(generator.normal(size=(4, 64)))

    first, second = (fit(**DATA, train_fn=train_fn, checkpoint=tmp_path) for _ in range(2))
    assert evidence(first) == evidence(second)


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-4] + b"oops", lambda _: b""]
)
def test_the_work_of_any_damaged_file_is_done_again(damage, tmp_path):
    whole, calls = counted_fit(max_depth=2)
    with pytest.raises(KeyboardInterrupt):
        counted_fit(calls - 8, checkpoint=tmp_path / "intact", max_depth=2)
    names = sorted(path.name for path in (tmp_path / "intact").glob("trial-*"))
    for number, name in enumerate([*names[:3], *(n for n in names if "weights" in n)]):
        folder = shutil.copytree(tmp_path / "intact", tmp_path / str(number))
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
        resumed, resumed_calls = counted_fit(checkpoint=folder, max_depth=2)
        assert evidence(resumed) == evidence(whole)
        assert resumed_calls < 0.7 * calls


def test_a_second_run_on_one_folder_is_refused_and_the_first_goes_on(tmp_path):
    calls, errors = itertools.count(), []

    def start_another(*args):
        if next(calls) == 30:
            with pytest.raises(ValueError, match="in use by another run") as error:
                fit(**DATA, checkpoint=tmp_path)
            errors.append(error)

    policy = fit(watched(start_another), **DATA, checkpoint=tmp_path)
    assert (len(errors), evidence(policy)) == (1, evidence(fit(**DATA)))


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


@pytest.mark.parametrize("grouped", [False, True])
def test_the_budget_covers_reading(grouped, monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def slow(image):
        clock[0] += 1
        return image

    options = {"budget": 10, "pre_transform": slow, **QUICK}
    run = partial(augforest.fit_forest, groups=["a", "b"] * 32) if grouped else augforest.fit_tree
    with pytest.warns(UserWarning, match="Reading the data counts"):
        policy = run(linear, DATA["train"], **options)
    assert (clock[0], policy.report.out_of_time) == (11, True)
    image = DATA["val"][0][0]
    assert torch.equal(policy(image, group="b") if grouped else policy(image), image)


@pytest.mark.filterwarnings("ignore:budget")
def test_the_budget_covers_trying_the_ops_and_large_images_are_tried_few_at_a_time(monkeypatch):
    sizes, change = [], Vision.change
    monkeypatch.setattr(time, "time", lambda: len(sizes))
    monkeypatch.setattr(Vision, "change", lambda *args: sizes.append(len(args[1])) or change(*args))
    pairs = [(torch.randint(256, (3, 224, 224), dtype=torch.uint8), n % 2) for n in range(40)]
    policy = fit(lambda: linear(2, 3 * 224**2), pairs, ops=None, budget=3)
    assert (sizes, policy.root) == ([4] * 3, Node("identity"))
