"""The encoder that an augmenter was fitted behind: its weights, and an output to check it by."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from augforest.policy.network_file import host_copies
from augforest_graph.gabo.hooks import find_encoder

_PROBED_NODES = 16


@dataclass(frozen=True)
class SavedEncoder:
    """`probe` has an `input` and its `output`, if the encoder is a function of one tensor."""

    name: str
    weights: Mapping[str, Tensor]
    probe: Mapping[str, Tensor]

    @classmethod
    def of(cls, model: nn.Module, name: str, batch: Any) -> Self:
        encoder, calls = find_encoder(model, name), []
        hook = encoder.register_forward_pre_hook(
            lambda _, args, kwargs: calls.append((args, kwargs)), with_kwargs=True
        )
        with hook, torch.no_grad():
            model.eval()(batch)
        args, kwargs = calls[0]
        probe = {}
        if len(args) == 1 and not kwargs and isinstance(args[0], Tensor):
            # Mixed, so that the file holds no sample of the user's data.
            rows = _mixed_rows(args[0].cpu())
            probe = {"input": rows, "output": _embed(_on_the_cpu(encoder), rows)}
        return cls(name, host_copies(encoder.state_dict()), probe)

    def install(self, encoder: nn.Module, name: str) -> None:
        """Give an encoder these weights. One that would embed differently is left as it was."""
        cure = "build it like the one in the fit, or fit an augmenter for this model"
        trial = _on_the_cpu(encoder)
        try:
            trial.load_state_dict(self.weights)
            output = _embed(trial, self.probe["input"]) if self.probe else None
        except (IndexError, RuntimeError, TypeError) as error:
            reason = " ".join(str(error).split())
            raise ValueError(f"{name!r} is not the saved encoder; {cure} ({reason})") from None
        if output is not None:
            saved = self.probe["output"]
            if output.shape != saved.shape or not (output - saved).norm() <= 0.02 * saved.norm():
                raise ValueError(f"{name!r} embeds otherwise than the saved encoder; {cure}")
        encoder.load_state_dict(self.weights)


def _mixed_rows(values: Tensor) -> Tensor:
    """Random floats; or integers of which each column is drawn apart from the others."""
    generator = torch.Generator().manual_seed(0)
    shape = (_PROBED_NODES, *values.shape[1:])
    if values.is_floating_point():
        return torch.rand(shape, generator=generator)
    return values.gather(0, torch.randint(len(values), shape, generator=generator))


def _on_the_cpu(encoder: nn.Module) -> nn.Module:
    return copy.deepcopy(encoder).cpu().float().eval()


@torch.no_grad()
def _embed(encoder: nn.Module, rows: Tensor) -> Tensor:
    return encoder(rows.clone()).float()
