"""Graph policies, as PyTorch Geometric transforms."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes

if TYPE_CHECKING:
    from augforest_graph.custom import register_op
    from augforest_graph.forest import ForestTransform
    from augforest_graph.gabo.baselines import fit_baseline
    from augforest_graph.gabo.transform import GaboTransform
    from augforest_graph.groupers import SizeAndDegree
    from augforest_graph.models import GIN
    from augforest_graph.molecules.loading import load_molecules
    from augforest_graph.molecules.model import MoleculeGIN
    from augforest_graph.proteins.dataset import ProteinDataset
    from augforest_graph.transform import TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__ = lazy_attributes(
        __name__,
        {
            "GIN": ".models",
            "GaboTransform": ".gabo.transform",
            "MoleculeGIN": ".molecules.model",
            "ProteinDataset": ".proteins.dataset",
            "ForestTransform": ".forest",
            "SizeAndDegree": ".groupers",
            "TreeTransform": ".transform",
            "fit_baseline": ".gabo.baselines",
            "load_molecules": ".molecules.loading",
            "register_op": ".custom",
        },
    )

__all__ = [
    "GIN",
    "ForestTransform",
    "GaboTransform",
    "MoleculeGIN",
    "ProteinDataset",
    "SizeAndDegree",
    "TreeTransform",
    "fit_baseline",
    "load_molecules",
    "register_op",
]
