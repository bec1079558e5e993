"""The graph policies that `augforest.load` knows by name."""

from pathlib import Path
from typing import Any

from augforest.policy.domain import Shipped

_HERE = Path(__file__).parent


def _graphcl() -> Any:
    from augforest_graph.presets import graphcl

    return graphcl()


SHIPPED = {
    "proteins": Shipped(
        "learned", "protein graphs, where no augmentation won", _HERE / "proteins.json"
    ),
    "nci1": Shipped("learned", "compounds, where no augmentation won", _HERE / "nci1.json"),
    "molhiv": Shipped("learned", "a GABO augmenter for molecules", _HERE / "molhiv.safetensors"),
    "graphcl": Shipped("published", "one of GraphCL's four ops, at 0.2", _graphcl),
}
