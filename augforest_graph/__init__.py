"""Graph policies, as PyTorch Geometric transforms."""

from typing import TYPE_CHECKING

from augforest.lazy import lazy_exports

if TYPE_CHECKING:
    from augforest_graph.custom import register_op as register_op
    from augforest_graph.datasets.molecules.loading import load_molecules as load_molecules
    from augforest_graph.datasets.proteins.dataset import ProteinDataset as ProteinDataset
    from augforest_graph.gabo.baselines import fit_baseline as fit_baseline
    from augforest_graph.gabo.transform import GaboTransform as GaboTransform
    from augforest_graph.groupers import SizeAndDegree as SizeAndDegree
    from augforest_graph.models.gin import GIN as GIN
    from augforest_graph.models.molecule_gin import MoleculeGIN as MoleculeGIN
    from augforest_graph.transforms.forest import ForestTransform as ForestTransform
    from augforest_graph.transforms.tree import TreeTransform as TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__, __all__ = lazy_exports(
        __name__,
        GIN=".models.gin",
        ForestTransform=".transforms.forest",
        GaboTransform=".gabo.transform",
        MoleculeGIN=".models.molecule_gin",
        ProteinDataset=".datasets.proteins.dataset",
        SizeAndDegree=".groupers",
        TreeTransform=".transforms.tree",
        fit_baseline=".gabo.baselines",
        load_molecules=".datasets.molecules.loading",
        register_op=".custom",
    )
