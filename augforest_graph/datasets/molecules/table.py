"""A CSV file of molecules: its header, its rows, and which of them hold a molecule."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from augforest.policy.ops import nearest_name
from augforest_graph.datasets.molecules.smiles import smiles_fault
from augforest_graph.datasets.text_files import count_lines, lines_of

# PCQM4Mv2 has 3.7 million molecules, and PCBA has 57 million cells.
MAX_LINES = 5_000_000
MAX_CELLS = 100_000_000
# The comma is last, since names such as "IC50, nM" have one.
_SEPARATORS = "\t;,"
_MOST_TITLE_LINES = 30


class Table:
    """`rows` has the cells of each row that is not blank, by the line on which it starts."""

    def __init__(self, names: list[str], separator: str, smiles: str) -> None:
        self.names, self.separator, self.smiles = names, separator, smiles
        self.rows: dict[int, list[str]] = {}
        self._counts, self._positions = Counter(names), {name: n for n, name in enumerate(names)}

    def position(self, name: str) -> int:
        if not self._counts[name]:
            nearest = nearest_name(name, self.names)
            raise ValueError(f"no column is {name!r}. Did you mean {nearest!r}?")
        if self._counts[name] > 1:
            raise ValueError(f"two columns are named {name!r}; rename one")
        return self._positions[name]

    def cells(self, position: int) -> dict[int, str]:
        """A column by line. A row that ends before it has an empty cell there."""
        return {
            line: row[position] if position < len(row) else "" for line, row in self.rows.items()
        }

    def check_row_lengths(self, needed: int) -> None:
        """Refuse a row whose cells may have shifted. The labels lie in the first `needed` columns.

        Some programs drop the empty cells at the end of a row, or add some. In a file that writes
        them out, a row of another length has instead lost or gained a separator.
        """
        width = len(self.names)
        last = max(position for position, name in enumerate(self.names) if name)
        writes_empty_ends = any(len(row) == width and not row[last] for row in self.rows.values())
        for line, row in self.rows.items():
            if any(row[width:]) or (writes_empty_ends and not needed <= len(row) <= width):
                raise ValueError(
                    f"line {line} has {len(row)} cells for {width} columns; give it a cell for "
                    f"each, with quotes around any that has {self.separator!r} in it"
                )


def read_table(path: Path, smiles: str | None) -> Table:
    title_lines, separator = _find_header(list(islice(lines_of(path), _MOST_TITLE_LINES)), smiles)
    line_count = count_lines(path, MAX_LINES)
    records = _records(path, title_lines, separator)
    _, names, header_lines = next(records, (0, [], []))
    if not any(names):
        raise ValueError("the file has no molecules")
    if line_count * len(names) > MAX_CELLS:
        raise ValueError(f"the table is past the limit of {MAX_CELLS:,} cells; remove some columns")
    table = Table(names, separator, _smiles_column(names) if smiles is None else smiles)
    position = table.position(table.smiles)
    if _count_molecule_lines(header_lines[1:], separator, position, len(names)):
        raise _stray_quote(title_lines + 1, "it includes the rows below")
    for line, cells, lines in records:
        width = max(min(len(cells), len(names)), position + 1)  # Rows may omit their last cells.
        if len(lines) > 1 and _count_molecule_lines(lines, separator, position, width) > 1:
            raise _stray_quote(line, f"it includes the rows up to line {line + len(lines) - 1}")
        if any(cells):
            table.rows[line] = cells
    if not table.rows:
        raise ValueError("the file has no molecules below its first line")
    return table


def _records(path: Path, skip: int, separator: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row's first line, its cells, and the lines that it was read from."""
    taken: list[str] = []

    def source() -> Iterator[str]:
        for text in islice(lines_of(path), skip, None):
            taken.append(text)
            yield text

    line = skip + 1
    try:
        for row in csv.reader(source(), delimiter=separator, skipinitialspace=True, strict=True):
            yield line, [cell.strip() for cell in row], taken.copy()
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise _stray_quote(line, str(error)) from None


def _count_molecule_lines(lines: Sequence[str], separator: str, position: int, width: int) -> int:
    """How many of the lines would be rows with a molecule, if quotes meant nothing.

    Two stray quotes make valid CSV. Only this tells them from a cell with line breaks in it.
    """
    count = 0
    for line in lines:
        cells = [cell.strip().strip('"') for cell in line.split(separator)]
        # From either end, since a quoted cell on one side may hold separators.
        if len(cells) >= width:
            count += not (smiles_fault(cells[position]) and smiles_fault(cells[position - width]))
    return count


def _stray_quote(line: int, effect: str) -> ValueError:
    return ValueError(
        f"line {line}: a cell does not end where it should ({effect}); remove its stray quote, "
        'or put the whole cell in quotes and write "" for each quote inside'
    )


def _find_header(lines: Sequence[str], smiles: str | None) -> tuple[int, str]:
    """The number of lines above the columns' names, and the separator."""
    found = []
    for number in range(len(lines)):
        # A name may hold another separator, so one that most rows lack is tried last.
        rows = lines[number + 1 :]
        is_rare = {mark: sum(mark in row for row in rows) < len(rows) / 2 for mark in _SEPARATORS}
        for separator in sorted(_SEPARATORS, key=is_rare.__getitem__):
            reader = csv.reader(lines[number:], delimiter=separator, skipinitialspace=True)
            try:
                names = [name.strip() for name in next(reader)]
            except csv.Error:
                continue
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
    if len(found := _likely_smiles(names)) > 1:
        raise ValueError(f"{found} may each hold the SMILES; choose one with smiles=")
    if not found:
        raise ValueError(
            f"none of the columns {names[:20]} is named smiles; choose one with smiles=, "
            "or add a first line that names the columns"
        )
    return found[0]
