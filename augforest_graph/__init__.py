"""Graph policies, as PyTorch Geometric transforms."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes

if TYPE_CHECKING:
    from augforest_graph.custom import register_op
    from augforest_graph.forest import ForestTransform
    from augforest_graph.groupers import SizeAndDegree
    from augforest_graph.models import GIN
    from augforest_graph.proteins.dataset import ProteinDataset
    from augforest_graph.transform import TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__ = lazy_attributes(
        __name__,
        {
            "GIN": "models",
            "ProteinDataset": "proteins.dataset",
            "ForestTransform": "forest",
            "SizeAndDegree": "groupers",
            "TreeTransform": "transform",
            "register_op": "custom",
        },
    )

__all__ = [
    "GIN",
    "ForestTransform",
    "ProteinDataset",
    "SizeAndDegree",
    "TreeTransform",
    "register_op",
]
