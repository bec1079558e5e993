"""A model's last layer, through which the groups' weights get their gradient."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from augforest.data.batches import Augment
from augforest.data.samples import Samples
from augforest.training.modes import evaluating
from augforest.training.trainer import Trainer


def head_parameters(
    trainer: Trainer, model: nn.Module, samples: Samples, augment: Augment
) -> list[nn.Parameter]:
    """The trainable parameters of the last operation that has a trainable matrix, or else any.

    The order of modules would mislead: the one that owns a ViT's class token is the last to end.
    """
    uses = _ParameterUses(
        [parameter for parameter in model.parameters() if parameter.requires_grad]
    )
    part, loader = samples.first(2), trainer.loader
    view, task = partial(loader.load, part, augment), trainer.task.on(loader.device)
    numbers = torch.zeros(len(part), dtype=torch.long, device=loader.device)
    with gradients_only_for(model, []), uses:
        trainer.objective.sample_losses(model, task, view, numbers, False)
    # TorchScript hides its operations, and there the order of definition must do.
    calls = uses.calls or [[parameter] for parameter in uses.parameters]
    with_matrix = [call for call in calls if any(parameter.ndim > 1 for parameter in call)]
    return (with_matrix or calls)[-1]


class _ParameterUses(TorchFunctionMode):
    """Lists, for each operation in turn, the parameters that it computes with."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.parameters, self._known = parameters, set(map(id, parameters))
        self.calls: list[list[nn.Parameter]] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        used = {id(leaf): leaf for leaf in tree_leaves((args, kwargs)) if id(leaf) in self._known}
        if used and any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.calls.append(list(used.values()))
        return result


@contextmanager
def gradients_only_for(model: nn.Module, head: Sequence[nn.Parameter]) -> Iterator[None]:
    """Without dropout, and with no graph before the head.

    Batch norm uses each batch's statistics and keeps none: its running ones lag in mid-training,
    which makes the gradient several times as noisy.
    """
    kept = set(head)
    frozen = [p for p in model.parameters() if p.requires_grad and p not in kept]
    learning = (m for m in model.modules() if m.training and isinstance(m, _BatchNorm))
    norms = [(norm, norm.track_running_stats) for norm in learning]
    with evaluating(model):
        try:
            for norm, _ in norms:
                norm.training, norm.track_running_stats = True, False
            for parameter in frozen:
                parameter.requires_grad_(False)
            yield
        finally:
            for parameter in frozen:
                parameter.requires_grad_(True)
            for norm, tracked in norms:
                norm.track_running_stats = tracked
