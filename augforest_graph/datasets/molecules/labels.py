"""Which columns of a table of molecules are the labels, and what they ask a model to predict."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from augforest_graph.datasets.molecules import cell_values
from augforest_graph.datasets.molecules.table import Table

LabelKind: TypeAlias = Literal["classes", "regression"]

# These match a column's name as lower-case words.
_IDENTIFIER = re.compile(
    r"(.* )?([acs]?id|idx|molregno)|(unnamed \d+|index|row|num|number|no|nr|serial|)"
    r"|(compound|cmpd|cpd|mol|molecule|entry|row|serial) (no|nr|num|number|index)"
)
_NAMES_CLASSES = re.compile(r"\b(class|classes|classification|category|cluster)\b")
_NAMES_A_COUNT = re.compile(r"\b(n|num|number|count|counts)\b")
# Whole numbers up to this may be class numbers as well as measurements.
_LARGEST_CLASS_NUMBER = 20


def read_labels(
    table: Table, labels: str | Sequence[str] | None, kind: LabelKind | None
) -> tuple[list[str], dict[int, Tensor]]:
    """The name of each output, and each line's `y`. A line of unknown class has none."""
    if labels is None:
        labels = _label_columns(table)
    names = [labels] if isinstance(labels, str) else list(labels)
    positions = [table.position(name) for name in names]
    table.check_row_lengths(max(positions, default=-1) + 1)
    cells = zip(names, map(table.cells, positions), strict=True)
    columns = [cell_values.read_numbers(name, own, table.separator) for name, own in cells]
    values = torch.tensor(columns, dtype=torch.float64).view(len(names), len(table.rows)).T
    distinct = values[~values.isnan()].unique()
    if names and not len(distinct):
        raise ValueError(f"no row has a value for {names[:20]}; choose other columns with labels=")
    if kind != "regression" and distinct.tolist() == [-1, 1]:
        values, distinct = values.clamp_min(0), distinct.clamp_min(0)
    rows = zip(table.rows, values, strict=True)
    # Yes or no needs one output, and may be unknown.
    if set(distinct.tolist()) <= {0, 1} or (kind or _kind(names, distinct.tolist())) != "classes":
        return names, {line: row.float()[None] for line, row in rows}
    if len(names) > 1 or (distinct % 1).any():
        raise ValueError("classes must be whole numbers in one column; choose it with labels=")
    classes = {line: torch.searchsorted(distinct, row) for line, row in rows if not row.isnan()}
    return [f"{names[0]}={int(value)}" for value in distinct], classes


def _label_columns(table: Table) -> list[str]:
    """The only column of numbers, or several of yes or no that are written alike."""
    others = [(name, n) for n, name in enumerate(table.names) if name not in ("", table.smiles)]
    if not others:
        raise ValueError("the table has no labels; add a column of them, with a name above it")
    candidates, notations = [], set()
    for name, position in others:
        cells = Counter(table.cells(position).values())
        known = {cell: n for cell, n in cells.items() if cell.lower() not in cell_values.UNKNOWN}
        total, quantities = sum(known.values()), list(filter(cell_values.is_quantity, known))
        if not known or (_IDENTIFIER.fullmatch(_words(name)) and len(known) > total / 2):
            continue
        # A column with typing errors or remarks still counts, and is then refused by its line.
        share = max(len(quantities) / len(known), sum(known[cell] for cell in quantities) / total)
        if share >= 0.5 or _words(name) in ("class", "label", "labels", "y"):
            candidates.append(name)
            notations.add(_notation(quantities))
    if len(candidates) == 1 or (len(notations) == 1 and "other" not in notations):
        return candidates
    choices = candidates or [name for name, _ in others]
    raise ValueError(f"choose the labels among {choices[:20]} with labels=")


def _notation(cells: Sequence[str]) -> str:
    if any(cell.lower() in cell_values.YES_OR_NO for cell in cells):
        return "words"
    values = {cell_values.number_in(cell.replace(",", ".")) for cell in cells}
    return "digits" if values and (values <= {0, 1} or values <= {-1, 1}) else "other"


def _kind(names: Sequence[str], distinct: Sequence[float]) -> LabelKind:
    """What labels other than yes or no are, given their values in ascending order."""
    if not all(value.is_integer() for value in distinct):
        return "regression"
    words = _words(" ".join(names))
    small = distinct[0] >= -1 and distinct[-1] <= _LARGEST_CLASS_NUMBER
    named_classes = _NAMES_CLASSES.search(words) or (small and words in ("label", "labels"))
    if not small and not named_classes:
        return "regression"
    # -1 may be a class, or stand for an unknown label.
    single = len(names) == 1 and distinct[0] >= 0 and not _NAMES_A_COUNT.search(words)
    if single and (named_classes or distinct == [0, 1, 2]):
        return "classes"
    raise ValueError(
        f"{names[:20]} has whole numbers from {distinct[0]:g} to {distinct[-1]:g}, which may be "
        "classes or measurements; pass task='classes' or task='regression', and leave a cell "
        "empty where the label is unknown"
    )


def _words(name: str) -> str:
    """
    >>> _words("CompoundID"), _words("Unnamed: 0")
    ('compound id', 'unnamed 0')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
