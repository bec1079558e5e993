"""Splits that keep molecules with one Bemis-Murcko scaffold together."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from augforest_graph.molecules._rdkit import Chem, rdBase
from augforest_graph.molecules.smiles import parse, smiles_fault

TRAIN_SHARE, VAL_SHARE = 0.8, 0.1


def scaffold_of(molecule: Any) -> str:
    """The rings and what links them, as SMILES. It is empty for a molecule without a ring.

    This is what RDKit's `MurckoDecompose` gives, which takes time cubic in the number of atoms.
    """
    if not molecule.GetRingInfo().NumRings():
        return ""
    core = Chem.RWMol(molecule)
    side_chains, attachments = _side_chains(molecule)
    for outer, inner in attachments:
        if core.GetBondBetweenAtoms(outer, inner).GetBondType() == Chem.BondType.DOUBLE:
            side_chains.remove(outer)
        else:
            _make_room_for_hydrogen(core.GetAtomWithIdx(inner))
    core.BeginBatchEdit()
    for atom in side_chains:
        core.RemoveAtom(atom)
    core.CommitBatchEdit()
    core.ClearComputedProps()
    core.UpdatePropertyCache(strict=False)
    with rdBase.BlockLogs():
        Chem.GetSymmSSSR(core)
    return Chem.MolToSmiles(core)


def _side_chains(molecule: Any) -> tuple[set[int], list[tuple[int, int]]]:
    """The atoms that go when chain ends are cut off again and again, and their bonds to others."""
    neighbours: list[set[int]] = [set() for _ in range(molecule.GetNumAtoms())]
    for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
        first, second = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        neighbours[first].add(second)
        neighbours[second].add(first)
    ends = [atom for atom, others in enumerate(neighbours) if len(others) <= 1]
    cut, cut_bonds = set(), []
    while ends:
        cut.add(atom := ends.pop())
        for other in neighbours[atom]:
            cut_bonds.append((atom, other))
            neighbours[other].remove(atom)
            if len(neighbours[other]) == 1:
                ends.append(other)
    return cut, [(outer, inner) for outer, inner in cut_bonds if inner not in cut]


def _make_room_for_hydrogen(atom: Any) -> None:
    if atom.GetIsAromatic() and (atom.GetAtomicNum() != 6 or atom.GetFormalCharge() == 1):
        atom.SetNumExplicitHs(1)
    elif atom.GetNoImplicit() or atom.GetChiralTag() != Chem.ChiralType.CHI_UNSPECIFIED:
        atom.SetNoImplicit(False)
        atom.SetNumExplicitHs(0)
        atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)


def scaffold_split(scaffolds: Sequence[str]) -> list[list[int]]:
    """The training, validation and test rows, as in OGB: the commonest scaffolds train."""
    train: list[int] = []
    val: list[int] = []
    test: list[int] = []
    for rows in sorted(_families(scaffolds), key=lambda rows: (len(rows), rows[0]), reverse=True):
        if len(train) + len(rows) <= TRAIN_SHARE * len(scaffolds):
            train += rows
        elif len(train) + len(val) + len(rows) <= (TRAIN_SHARE + VAL_SHARE) * len(scaffolds):
            val += rows
        else:
            test += rows
    return [sorted(part) for part in (train, val, test)]


def hold_out_scaffolds(smiles: Sequence[Any], share: float, generator: torch.Generator) -> Tensor:
    """A mask of random whole scaffolds, which make up at most `share` of the molecules."""
    molecules = ((text, None if smiles_fault(text) else parse(text)) for text in smiles)
    families = _families(scaffold_of(molecule) if molecule else t for t, molecule in molecules)
    held: list[int] = []
    for number in torch.randperm(len(families), generator=generator).tolist():
        if len(held) + len(families[number]) <= share * len(smiles):
            held += families[number]
    mask = torch.zeros(len(smiles), dtype=torch.bool)
    mask[held] = True
    return mask


def _families(scaffolds: Iterable[str]) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, scaffold in enumerate(scaffolds):
        rows.setdefault(scaffold, []).append(row)
    return list(rows.values())
