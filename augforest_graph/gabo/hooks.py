"""Changing the node embeddings inside any model, with hooks and no edit of the model."""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from augforest.policy.ops import nearest_name

# (embeddings, the graph or batch) -> embeddings
Change: TypeAlias = Callable[[Tensor, Any], Tensor]


class EmbeddingHook:
    """Passes the encoder's output, or else `x`, through `change` while the model is training."""

    def __init__(self, model: nn.Module, encoder: str | None, change: Change) -> None:
        self._encoder, self._change = encoder, change
        self._graphs: Any = None
        layer = None if encoder is None else find_encoder(model, encoder)
        self._hooks = [model.register_forward_pre_hook(self._enter, with_kwargs=True)]
        if layer is not None:
            self._hooks += [
                layer.register_forward_hook(self._after_encoder),
                model.register_forward_hook(self._leave, always_call=True),
            ]

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _enter(
        self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if not model.training:
            return None
        graphs = next((v for v in (*args, *kwargs.values()) if isinstance(v, Data)), None)
        if graphs is None:
            raise TypeError("the augmenter reads the edges, so call the model with a Data or Batch")
        if self._encoder is not None:
            self._graphs = graphs
            return None
        changed = with_changed_features(graphs, self._change)
        swapped = {key: changed if v is graphs else v for key, v in kwargs.items()}
        return tuple(changed if v is graphs else v for v in args), swapped

    def _after_encoder(self, layer: nn.Module, args: object, output: Any) -> Tensor | None:
        if self._graphs is None:
            return None
        if not _has_a_float_row_for_each_node(output, self._graphs):
            found = type(output).__name__
            if isinstance(output, Tensor):
                found = f"{output.dtype} {tuple(output.shape)}"
            raise ValueError(
                f"the encoder {self._encoder!r} returned {found} for {self._graphs.num_nodes} "
                "nodes; name the layer that gives each node a row of floats"
            )
        return self._change(output, self._graphs)

    def _leave(self, *_: object) -> None:
        self._graphs = None


def with_changed_features(graphs: Any, change: Change) -> Any:
    if not isinstance(graphs, Data):
        raise TypeError(f"GABO takes a homogeneous Data or Batch, not {type(graphs).__name__}")
    if not _has_a_float_row_for_each_node(graphs.x, graphs):
        raise ValueError(
            "x is missing, or is no (nodes, features) matrix of floats. For categories, name the "
            "layer of the model that embeds them, as in fit_gabo(..., encoder='encoder')"
        )
    changed = copy.copy(graphs)
    changed.x = change(graphs.x, graphs)
    return changed


def find_encoder(model: nn.Module, name: str) -> nn.Module:
    if not isinstance(name, str):
        raise TypeError(f"encoder must be a layer's name, such as 'encoder', not {type(name)}")
    layers = {key: layer for key, layer in model.named_modules(remove_duplicate=False) if key}
    if name not in layers:
        hint = f"Did you mean {nearest_name(name, layers)!r}?" if layers else "It has none."
        raise ValueError(f"encoder: the model has no layer {name!r}. {hint}")
    return layers[name]


def embeddings_in(model: nn.Module, encoder: str | None, batch: Any) -> Tensor:
    """What an `EmbeddingHook` would get. The model is left as it was."""
    seen: list[Tensor] = []

    def keep(embeddings: Tensor, _: Any) -> Tensor:
        seen.append(embeddings.clone())
        return embeddings

    model = copy.deepcopy(model).train()
    with EmbeddingHook(model, encoder, keep), torch.no_grad():
        model(batch)
    if len(seen) != 1:
        raise ValueError(
            f"the model calls {encoder!r} {len(seen)} times in a pass; name a layer that it calls "
            "once, and not a list of layers"
        )
    return seen[0]


def _has_a_float_row_for_each_node(value: object, graphs: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.is_floating_point()
        and value.ndim == 2
        and len(value) == graphs.num_nodes
    )
