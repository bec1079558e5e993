"""Splits that keep molecules with one Bemis-Murcko scaffold together."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from augforest_graph.molecules.smiles import parse, scaffold_of

TRAIN_SHARE, VAL_SHARE = 0.8, 0.1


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
    molecules = ((text, parse(text)) for text in smiles)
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
