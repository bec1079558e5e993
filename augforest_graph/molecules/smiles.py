"""From a SMILES string to a molecule, its scaffold and its graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from augforest_graph.molecules.encoding import ATOM_COLUMNS, BOND_COLUMNS, Column

try:
    from rdkit import Chem, rdBase
except ImportError as error:
    raise ImportError('molecules need RDKit: pip install "augforest[molecules]"') from error

# Finding rings takes more than linear time. The largest molecule in molhiv has 580 characters.
MAX_LENGTH = 5000


def parse(smiles: str) -> Any:
    """An RDKit molecule, or `None`. Odd valences are kept, as in metal complexes and old data."""
    if len(smiles) > MAX_LENGTH or not smiles.isascii():
        return None
    with rdBase.BlockLogs():
        molecule: Any = Chem.MolFromSmiles(smiles)
        if molecule is None and (molecule := Chem.MolFromSmiles(smiles, sanitize=False)):
            molecule.UpdatePropertyCache(strict=False)
            checks = Chem.SANITIZE_PROPERTIES | Chem.SANITIZE_KEKULIZE
            if Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ checks, catchErrors=True):
                return None
            molecule = Chem.RemoveHs(molecule, sanitize=False)
            Chem.AssignStereochemistry(molecule, cleanIt=True)
            Chem.GetSymmSSSR(molecule)
    return molecule if molecule and molecule.GetNumAtoms() else None


def scaffold_of(molecule: Any) -> str:
    """Empty for a molecule without a ring."""
    core = Chem.MurckoDecompose(molecule)
    core.ClearComputedProps()
    core.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(core)
    return Chem.MolToSmiles(core)


def graph_of(molecule: Any) -> Data:
    # By index, which is several times as fast as RDKit's sequences.
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    ends = np.array([(b.GetBeginAtomIdx(), b.GetEndAtomIdx()) for b in bonds], np.int64)
    ends = ends.reshape(-1, 2).T
    both_ways = np.stack([ends, ends[::-1]], 2).reshape(2, -1)
    return Data(
        _encoded(atoms, Chem.Atom, ATOM_COLUMNS),
        torch.from_numpy(both_ways),
        _encoded(bonds, Chem.Bond, BOND_COLUMNS).repeat_interleave(2, 0),
    )


def _encoded(parts: Iterable[Any], kind: type, columns: Sequence[Column]) -> Tensor:
    parts = list(parts)
    numbers = [[c[value] for value in map(getattr(kind, c.getter), parts)] for c in columns]
    return torch.from_numpy(np.array(numbers, np.int64).T.copy())
