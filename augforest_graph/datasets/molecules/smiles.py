"""From a SMILES string to a molecule and its graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from augforest_graph.datasets.molecules.encoding import ATOM_COLUMNS, BOND_COLUMNS, Column

try:
    from rdkit import Chem as Chem
    from rdkit import rdBase as rdBase
except ImportError as error:
    raise ImportError('molecules need RDKit: pip install "augforest[molecules]"') from error

# Finding rings takes more than linear time. The largest molecule in molhiv has 580 characters and
# 222 atoms, and insulin has 405 atoms.
MAX_LENGTH = 5000
MAX_ATOMS = 1000
MAX_RINGS = 200


def _parser_parameters(sanitize: bool) -> Any:
    parameters: Any = Chem.SmilesParserParams()
    # By default, RDKit takes whatever follows a space for the molecule's name.
    parameters.parseName = False
    parameters.sanitize = parameters.removeHs = sanitize
    return parameters


_AS_WRITTEN, _SANITIZED = _parser_parameters(False), _parser_parameters(True)


def smiles_fault(smiles: str) -> str | None:
    """What is wrong with the text's syntax or size, if anything. This takes linear time."""
    if len(smiles) > MAX_LENGTH:
        return f"is no SMILES of up to {MAX_LENGTH:,} characters"
    # RDKit stops at a line break, and returns what it has read so far.
    if not (smiles.isascii() and smiles.isprintable()):
        return "is no SMILES"
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles, _AS_WRITTEN)
    if molecule is None or not smiles.strip("*"):
        return "is no SMILES"
    atoms, bonds = molecule.GetNumAtoms(), molecule.GetNumBonds()
    if atoms > MAX_ATOMS:
        return f"is past the limit of {MAX_ATOMS:,} atoms"
    if bonds > MAX_RINGS and bonds - atoms + len(Chem.GetMolFrags(molecule)) > MAX_RINGS:
        return f"is past the limit of {MAX_RINGS} rings"
    return None


def parse(smiles: str) -> Any:
    """An RDKit molecule, or `None`, for a text that `smiles_fault` has passed.

    Odd valences are kept, as in metal complexes and old data.
    """
    with rdBase.BlockLogs():
        molecule: Any = Chem.MolFromSmiles(smiles, _SANITIZED)
        if molecule is None and (molecule := Chem.MolFromSmiles(smiles, _AS_WRITTEN)):
            molecule.UpdatePropertyCache(strict=False)
            checks = Chem.SANITIZE_PROPERTIES | Chem.SANITIZE_KEKULIZE
            if Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ checks, catchErrors=True):
                return None
            molecule = Chem.RemoveHs(molecule, sanitize=False)
            Chem.AssignStereochemistry(molecule, cleanIt=True)
            Chem.GetSymmSSSR(molecule)
    return molecule if molecule and molecule.GetNumAtoms() else None


def molecule_to_graph(molecule: Any) -> Data:
    # By index, which is several times as fast as RDKit's sequences.
    atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
    bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    pairs = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    both_ways = np.array([pair + pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)
    edge_index = torch.from_numpy(both_ways.T.copy())
    edge_attr = _encode(bonds, Chem.Bond, BOND_COLUMNS).repeat_interleave(2, 0)
    return Data(_encode(atoms, Chem.Atom, ATOM_COLUMNS), edge_index, edge_attr)


def _encode(parts: list[Any], kind: type, columns: Sequence[Column]) -> Tensor:
    numbers = [[c[value] for value in map(getattr(kind, c.getter), parts)] for c in columns]
    return torch.from_numpy(np.array(numbers, np.int64).T.copy())
