"""A CSV file of molecules: finding its SMILES and its labels."""

import csv
import gzip
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from augforest.policy.ops import nearest_name

# The comma is last, since names such as "IC50, nM" have one.
_SEPARATORS = "\t;,"
_MOST_TITLE_LINES = 30
_UNKNOWN = {"", "na", "n/a", "nan", "#n/a", "null", "none", "-"}
_WORDS = {"true": 1.0, "yes": 1.0, "active": 1.0, "false": 0.0, "no": 0.0, "inactive": 0.0}


@dataclass(frozen=True)
class Table:
    """`lines` has each row's line in the file."""

    smiles: list[str]
    labels: list[list[float]]
    tasks: list[str]
    lines: list[int]


def opened(path: Path) -> TextIO:
    # SMILES and numbers are ASCII, so a name in another encoding does no harm.
    reader = gzip.open if path.suffix.lower() == ".gz" else open
    return reader(path, "rt", encoding="utf-8-sig", errors="replace", newline="")


def read_table(path: Path, smiles: str | None, labels: str | Sequence[str] | None) -> Table:
    names, rows, separator = _cells(path, smiles)
    if not rows:
        raise ValueError("the file has no molecules below its first line")

    def column(name: str) -> list[str]:
        if name not in names:
            raise ValueError(f"no column is {name!r}. Did you mean {nearest_name(name, names)!r}?")
        if names.count(name) > 1:
            raise ValueError(f"two columns are named {name!r}; rename one")
        return [row[position] for position in [names.index(name)] for row in rows.values()]

    def numbers(name: str) -> list[float | None]:
        return [_number(cell, separator) for cell in column(name)]

    smiles = _smiles_column(names) if smiles is None else smiles
    texts = column(smiles)
    if labels is None:
        labels = _label_columns({name: numbers(name) for name in names if name not in ("", smiles)})
    tasks = [labels] if isinstance(labels, str) else list(labels)
    columns = []
    for task in tasks:
        values = numbers(task)
        if None in values:
            row = values.index(None)
            raise ValueError(
                f"line {list(rows)[row]}: {task} is {column(task)[row]!r}; "
                "write a number, or nothing if it is unknown"
            )
        columns.append([value for value in values if value is not None])
    return Table(
        texts, [[column[row] for column in columns] for row in range(len(rows))], tasks, list(rows)
    )


def _cells(path: Path, smiles: str | None) -> tuple[list[str], dict[int, list[str]], str]:
    """The names of the columns, the rows by their line, and the separator."""
    try:
        with opened(path) as stream:
            top = list(islice(stream, _MOST_TITLE_LINES))
            if any("\0" in line for line in top):
                raise ValueError("this is no UTF-8 text; save the table as CSV UTF-8")
            skipped, separator = _header(top, smiles)
            lines = chain(top[skipped:], stream)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            names = [name.strip() for name in next(reader, [])]
            cells = [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (csv.Error, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"the file cannot be read ({error}); save it again as CSV") from None
    rows = {}
    for line, row in cells:
        if any(row[len(names) :]):
            raise ValueError(
                f"line {line} has {len(row)} cells for {len(names)} columns; "
                f"put quotes around any cell with {separator!r} in it"
            )
        if any(row):
            rows[line] = row + [""] * (len(names) - len(row))
    return names, rows, separator


def _header(lines: Sequence[str], smiles: str | None) -> tuple[int, str]:
    """The number of lines above the columns' names, and the separator."""
    found = []
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
            if sum(map(bool, names)) > 1:
                if smiles in names or (smiles is None and _likely_smiles(names)):
                    return number, separator
                found.append((number, separator))
    return found[0] if found else (0, ",")


def _likely_smiles(names: Sequence[str]) -> list[str]:
    return (
        [name for name in names if name.lower() == "smiles"]
        or [name for name in names if "smiles" in name.lower()]
        or [name for name in names if name.lower() in ("mol", "smi", "structure")]
    )


def _smiles_column(names: Sequence[str]) -> str:
    found = _likely_smiles(names)
    if len(found) > 1:
        raise ValueError(f"{found} may each hold the SMILES; choose one with smiles=")
    if not found:
        raise ValueError(
            f"none of the columns {names[:20]} is named smiles; choose one with smiles=, "
            "or add a first line that names the columns"
        )
    return found[0]


def _label_columns(columns: dict[str, list[float | None]]) -> list[str]:
    """All the yes-or-no columns, or the one measurement. Other whole numbers may be identifiers."""
    yes_or_no, measured, counted = [], [], []
    for name, values in columns.items():
        known = [value for value in values if value is not None and not math.isnan(value)]
        # A column of numbers with a typing error is still one, and is then refused by its line.
        if len(known) > values.count(None):
            if set(known) <= {0, 1}:
                yes_or_no.append(name)
            elif not all(value.is_integer() for value in known):
                measured.append(name)
            elif len(set(known)) < len(known) / 2:
                counted.append(name)
    if yes_or_no and not measured and not counted:
        return yes_or_no
    if len(others := yes_or_no + measured + counted) == 1:
        return others
    raise ValueError(f"choose the labels among {(others or list(columns))[:20]} with labels=")


def _number(cell: str, separator: str) -> float | None:
    word = cell.lower()
    if word in _UNKNOWN:
        return math.nan
    # Where commas do not separate cells, they mark decimals.
    word = word.replace(",", ".") if separator == ";" else word
    try:
        value = _WORDS[word] if word in _WORDS else float(word)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
