"""Learn a data augmentation policy once, and use it as an ordinary transform."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes
from augforest.policy.node import Node, sequence
from augforest.policy.views import TwoViews

if TYPE_CHECKING:
    from augforest.comparison import compare
    from augforest.data.on_disk import read_dataset
    from augforest.forest.fit import fit_forest
    from augforest.policy.loading import list_policies, load
    from augforest.search.fit import fit_tree
    from augforest_graph.gabo.fit import fit_gabo
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "compare": ".comparison",
            "fit_forest": ".forest.fit",
            "fit_gabo": "augforest_graph.gabo.fit",
            "fit_tree": ".search.fit",
            "list_policies": ".policy.loading",
            "load": ".policy.loading",
            "read_dataset": ".data.on_disk",
        },
    )

__all__ = [
    "Node",
    "TwoViews",
    "compare",
    "fit_forest",
    "fit_gabo",
    "fit_tree",
    "list_policies",
    "load",
    "read_dataset",
    "sequence",
]
