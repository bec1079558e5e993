"""Splits that keep molecules with one Bemis-Murcko scaffold together."""

from collections.abc import Iterable, Sequence
from typing import Any

import rustworkx
import torch
from torch import Tensor

from augforest_graph.datasets.molecules.smiles import Chem, parse, rdBase, smiles_fault

TRAIN_SHARE, VAL_SHARE = 0.8, 0.1


def scaffold_of(molecule: Any) -> str:
    """The rings and what links them, as SMILES. It is empty for a molecule without a ring.

    This is what RDKit's `MurckoDecompose` gives, which takes time cubic in the number of atoms.
    """
    if not molecule.GetRingInfo().NumRings():
        return ""
    bonds = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    pairs = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    graph: Any = rustworkx.PyGraph()
    graph.add_nodes_from(range(molecule.GetNumAtoms()))
    graph.add_edges_from_no_data(pairs)
    core_numbers: Any = rustworkx.core_number(graph)  # The rings and their links are the 2-core.
    side_chains = {atom for atom, number in core_numbers.items() if number < 2}
    core, both_ways = Chem.RWMol(molecule), pairs + [pair[::-1] for pair in pairs]
    for outer, inner in [(a, b) for a, b in both_ways if a in side_chains and b not in side_chains]:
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
    for rows in sorted(_group_rows(scaffolds), key=lambda own: (len(own), own[0]), reverse=True):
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
    groups = _group_rows(scaffold_of(molecule) if molecule else t for t, molecule in molecules)
    held: list[int] = []
    for number in torch.randperm(len(groups), generator=generator).tolist():
        if len(held) + len(groups[number]) <= share * len(smiles):
            held += groups[number]
    mask = torch.zeros(len(smiles), dtype=torch.bool)
    mask[held] = True
    return mask


def _group_rows(scaffolds: Iterable[str]) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, scaffold in enumerate(scaffolds):
        rows.setdefault(scaffold, []).append(row)
    return list(rows.values())
