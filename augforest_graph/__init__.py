"""Graph policies, as PyTorch Geometric transforms."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes

if TYPE_CHECKING:
    from augforest_graph.custom import register_op
    from augforest_graph.datasets.molecules.loading import load_molecules
    from augforest_graph.datasets.proteins.dataset import ProteinDataset
    from augforest_graph.gabo.baselines import fit_baseline
    from augforest_graph.gabo.transform import GaboTransform
    from augforest_graph.groupers import SizeAndDegree
    from augforest_graph.models.gin import GIN
    from augforest_graph.models.molecule_gin import MoleculeGIN
    from augforest_graph.transforms.forest import ForestTransform
    from augforest_graph.transforms.tree import TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__ = lazy_attributes(
        __name__,
        {
            "GIN": ".models.gin",
            "GaboTransform": ".gabo.transform",
            "MoleculeGIN": ".models.molecule_gin",
            "ProteinDataset": ".datasets.proteins.dataset",
            "ForestTransform": ".transforms.forest",
            "SizeAndDegree": ".groupers",
            "TreeTransform": ".transforms.tree",
            "fit_baseline": ".gabo.baselines",
            "load_molecules": ".datasets.molecules.loading",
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
