"""The network that draws phi for each node, and applies it."""

from typing import Any, Literal, TypeAlias

import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from augforest.devices import to_device
from augforest.policy.uniforms import Uniforms
from augforest_graph.gabo import centrality

GeneratorName: TypeAlias = Literal["noise", "classic", "gin"]
TransformName: TypeAlias = Literal["bias", "scale", "shifted_scale"]

NOISE = 10
_HIDDEN = 32


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    generator: GeneratorName
    transform: TransformName
    generator_layers: int = Field(ge=1, le=16)
    width: int = Field(ge=1, le=2**20)


class Augmenter(nn.Module):
    """Maps (nodes, width) embeddings to augmented ones. It reads no other graph of a batch.

    It works in units of each column's spread, so one setting suits embeddings of any scale.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.centre = nn.Buffer(torch.zeros(shape.width))
        self.spread = nn.Buffer(torch.ones(shape.width))
        context = {"noise": 0, "classic": centrality.COLUMNS, "gin": _HIDDEN}[shape.generator]
        widths = [shape.width, *[_HIDDEN] * (shape.generator_layers - 1)]
        self.layers = nn.ModuleList(_GINLayer(w) for w in widths if shape.generator == "gin")
        self.hidden = nn.Linear(NOISE + context, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, shape.width * (1 if shape.transform == "bias" else 2))
        nn.init.zeros_(self.output.bias)
        if shape.transform == "scale":  # A factor that began near 0 would erase the embedding.
            nn.init.ones_(self.output.bias[shape.width :])
        self._uniforms = Uniforms(NOISE)

    @torch.no_grad()
    def calibrate(self, embeddings: Tensor) -> None:
        self.centre.copy_(embeddings.mean(0))
        self.spread.copy_(embeddings.std(0, correction=0))

    def forward(self, embeddings: Tensor, graphs: Any) -> tuple[Tensor, Tensor]:
        """The augmented embeddings, and phi."""
        if self.shape.generator != "noise" and graphs.edge_index is None:
            raise ValueError("this generator reads edge_index; add one, or use generator='noise'")
        inputs = [self._from_host(torch.from_numpy(2 * self._uniforms.many(len(embeddings)) - 1))]
        if self.shape.generator == "classic":
            inputs.append(self._from_host(centrality.centralities(graphs)))
        elif self.shape.generator == "gin":
            state = (embeddings - self.centre) / torch.where(self.spread > 0, self.spread, 1)
            for layer in self.layers:
                state = layer(state, graphs.edge_index)
            inputs.append(state)
        phi = self.output(self.hidden(torch.cat(inputs, 1)).tanh())
        if self.shape.transform == "bias":
            phi = phi * self.spread
            return embeddings + phi, phi
        bias, factor = phi.chunk(2, 1)
        bias = bias * self.spread
        applied = factor if self.shape.transform == "scale" else 1 + factor
        return applied * embeddings + bias, torch.cat([factor, bias], 1)

    def _from_host(self, values: Tensor) -> Tensor:
        return to_device(values.to(self.centre.dtype), self.centre.device)


class _GINLayer(nn.Module):
    """With layer norm, since batch norm would make a graph's result depend on its batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Linear, so it may come before the sum over neighbours, which is then narrower.
        self.first = nn.Linear(width, _HIDDEN, bias=False)
        self.norm = nn.LayerNorm(_HIDDEN)
        self.second = nn.Linear(_HIDDEN, _HIDDEN)

    def forward(self, state: Tensor, edge_index: Tensor) -> Tensor:
        state = self.first(state)
        state = state.index_add(0, edge_index[1], state.index_select(0, edge_index[0]))
        return self.second(F.relu(self.norm(state)))
