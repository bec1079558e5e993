"""What a model is asked to predict. Each task is one module, and is listed here."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from augforest.training.tasks.base import Task
from augforest.training.tasks.binary import Binary
from augforest.training.tasks.classes import Classes
from augforest.training.tasks.multilabel import MultiLabel
from augforest.training.tasks.regression import Regression

# Unless the user names one, the first that suits the targets is taken.
TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classes, Binary, MultiLabel, Regression)
}


def check_target(target: Any, first: Any) -> None:
    """For each sample as it is read, so that an error comes early and can name the sample."""
    if task := next((task for task in TASKS.values() if task.accepts(target)), None):
        return task.check_alike(target, first)
    if target is None:
        raise ValueError("the sample has no label; return (image, label), or put it in data.y")
    if isinstance(target, str | bytes):
        raise TypeError(f"a label must be a number or numbers, not {target!r}; number the classes")
    shape = f" of shape {tuple(target.shape)}" if isinstance(target, Tensor) else ""
    raise TypeError(
        f"the label is a {type(target).__name__}{shape}, but a fit or a comparison cannot yet move "
        "masks, boxes or keypoints with their image. Use a shipped or hand-built policy for those, "
        "which does. If the label describes the whole sample, make it a plain, flat tensor"
    )


def task_for(targets: Sequence[Any], name: str | None) -> Task:
    suitable = (task for task in TASKS.values() if task.accepts(targets[0]) and task.suits(targets))
    return (next(suitable) if name is None else TASKS[name]).of(targets)
