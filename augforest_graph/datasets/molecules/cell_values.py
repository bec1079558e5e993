"""The numbers in a column, as spreadsheets in any country write them."""

import math
import re
from collections.abc import Mapping

import torch

UNKNOWN = {"", "na", "n/a", "nan", "#n/a", "null", "none", "-"}
YES_OR_NO = {"true": 1.0, "yes": 1.0, "active": 1.0, "false": 0.0, "no": 0.0, "inactive": 0.0}
_MINUS_SIGN = "\N{MINUS SIGN}"
_LARGEST = torch.finfo(torch.float32).max
# By decimal mark: the digits before it, in groups of three.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'\s]\d{{3}})+(?=[{mark}]|$)")
    for mark, other in (".,", ",.")
}
# A number, even with a bound, an error or a unit, such as "> 10 uM".
_QUANTITY = re.compile(
    rf"[<>≤≥~=\s]*[-+{_MINUS_SIGN}]?(\d+([,.'\s]\d{{3}})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    r"(\s*(%|[pnuµμm]m|(±|\+/-).*)|\s+[^\d\s]+)?",
    re.IGNORECASE,
)


def is_quantity(cell: str) -> bool:
    """Whether the cell is meant as a value, even if it cannot be a label as it stands."""
    return cell.lower() in YES_OR_NO or bool(_QUANTITY.fullmatch(cell))


def number_in(cell: str, decimal_mark: str = ".") -> float | None:
    """NaN if the value is unknown, and `None` if the cell holds something else."""
    word = cell.lower().replace(_MINUS_SIGN, "-")
    if word in UNKNOWN or word in YES_OR_NO:
        return YES_OR_NO.get(word, math.nan)
    if grouped := _GROUPED[decimal_mark].match(word):
        word = re.sub(r"[^-\d]", "", grouped[0]) + word[grouped.end() :]
    if "_" in word or (decimal_mark == "," and "." in word):
        return None
    try:
        value = float(word.replace(decimal_mark, "."))
    except ValueError:
        return None
    return value if abs(value) <= _LARGEST else None


def read_numbers(name: str, cells: Mapping[int, str], separator: str) -> list[float]:
    """The values of a column, given by line. One decimal mark must fit all its cells."""
    distinct = set(cells.values())
    point, comma = (
        {cell: value for cell in distinct if (value := number_in(cell, mark)) is not None}
        for mark in ".,"
    )
    values = max(point, comma, key=len)
    # Among measurements, "inactive" does not mean 0.
    measured = any(value not in (0, 1) and not math.isnan(value) for value in values.values())
    for line, cell in cells.items():
        if cell not in values or (measured and cell.lower() in YES_OR_NO):
            raise ValueError(
                f"line {line}: {name} is {cell!r}; write a number as in the other rows, "
                "or nothing if it is unknown"
            )
    if len(point) == len(comma):
        known = {cell for cell in distinct if cell.lower() not in UNKNOWN}
        unclear = {cell for cell in known if point[cell] != comma[cell]}
        # Files with semicolons come from countries that use either mark. There, three digits after
        # the mark in every cell are decimals, and a mix of 350 and 1.200 could be anything.
        if separator == ";" and unclear == known:
            values = comma if any("," in cell for cell in unclear) else point
        elif unclear and (separator == ";" or any("," in cell for cell in unclear)):
            line, cell = next(item for item in cells.items() if item[1] in unclear)
            raise ValueError(
                f"line {line}: {name} is {cell!r}, which may mean {point[cell]:g} or "
                f"{comma[cell]:g}; save the column without thousands separators, or with a "
                "number of decimals other than three"
            )
    return [values[cell] for cell in cells.values()]
