"""Learn a data augmentation policy once, and use it as an ordinary transform."""

from typing import TYPE_CHECKING

from augforest.lazy import lazy_exports

if TYPE_CHECKING:
    from augforest.comparison import compare as compare
    from augforest.data.on_disk import read_dataset as read_dataset
    from augforest.forest.fit import fit_forest as fit_forest
    from augforest.policy.loading import list_policies as list_policies
    from augforest.policy.loading import load as load
    from augforest.policy.node import Node as Node
    from augforest.policy.node import sequence as sequence
    from augforest.policy.views import TwoViews as TwoViews
    from augforest.search.fit import fit_tree as fit_tree
    from augforest_graph.gabo.fit import fit_gabo as fit_gabo
else:
    __getattr__, __all__ = lazy_exports(
        __name__,
        Node=".policy.node",
        TwoViews=".policy.views",
        compare=".comparison",
        fit_forest=".forest.fit",
        fit_gabo="augforest_graph.gabo.fit",
        fit_tree=".search.fit",
        list_policies=".policy.loading",
        load=".policy.loading",
        read_dataset=".data.on_disk",
        sequence=".policy.node",
    )
