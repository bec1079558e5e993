"""Reading GO annotations."""

import gzip
import re
from pathlib import Path

_TERM = re.compile(r"GO:\d{7}")
_TERM_AS_TYPED = re.compile(r"GO[:_]\d")
_SEPARATORS = re.compile(r"[\s,;|\"']+")
_GAF_COLUMNS = 9  # up to the aspect


def read_annotations(path: Path, aspects: str = "FPC") -> dict[str, set[str]]:
    """Each protein's GO terms, from a GAF file or a table of proteins and terms.

    `aspects` selects ontologies in a GAF file. A `NOT` row lists the protein but not the term.
    """
    terms: dict[str, set[str]] = {}
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, start=1):
                try:
                    _add_row(line.upper(), terms, aspects)
                except ValueError as error:
                    raise ValueError(f"{path}, line {number}: {error}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path}: it is not UTF-8 text; save it as UTF-8 CSV or GAF") from None
    except (EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path}: {error}; download it again") from None
    if not terms:
        raise ValueError(
            f"{path}: no annotation was found; give a GAF file, or rows like P04629,GO:0005524"
        )
    return terms


def _add_row(line: str, terms: dict[str, set[str]], aspects: str) -> None:
    if line.startswith(("!", "#")):
        return
    columns = [column.strip(' "\r\n') for column in line.split("\t")]
    if (
        len(columns) >= _GAF_COLUMNS
        and _TERM.fullmatch(columns[4])
        and columns[8] in ("F", "P", "C")
    ):
        if columns[8] in aspects:
            listed = terms.setdefault(columns[1], set())
            if "NOT" not in columns[3].split("|"):
                listed.add(columns[4])
        return
    words = [word for word in _SEPARATORS.split(line) if word]
    found = {word for word in words if _TERM.fullmatch(word)}
    others = [word for word in words if word not in found]
    if not _TERM_AS_TYPED.search(line) and (not terms or len(words) < 2):
        return  # a title, a header, a blank row, or a protein with no term
    if not found or len(others) != 1:
        raise ValueError(
            f"expected a whole GAF row, or one protein and its terms as in P04629,GO:0005524, "
            f"but found {line.strip()[:60]!r}; correct or remove the row"
        )
    terms.setdefault(others[0], set()).update(found)
