"""Reading GO annotations."""

import re
from collections import Counter
from pathlib import Path

from augforest_graph.datasets.text_files import lines_of

_TERM = re.compile(r"GO:\d{7}")
_TERM_AS_TYPED = re.compile(r"GO[:_]\d|\bGO ?\d{7}")
_SEPARATORS = re.compile(r"[\s,;|\"']+")
_GAF_COLUMNS = 9  # up to the aspect
_NO_DATA = ("ND", "ECO:0000307")
# Molecular function, biological process and cellular component.
_ROOTS = frozenset({"GO:0003674", "GO:0008150", "GO:0005575"})


class Annotations(dict[str, set[str]]):
    """Each protein's GO terms. `skipped` counts by reason what gave no positive label."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: Counter[str] = Counter()


def read_annotations(path: Path, aspects: str = "FPC") -> Annotations:
    """Read a GAF file, or a table of proteins and terms.

    `aspects` selects ontologies in a GAF file. A `NOT` row lists the protein but not the term. A
    row that says that nothing is known lists neither.
    """
    terms = Annotations()
    number = 1
    try:
        for line in lines_of(path):
            if reason := _add_row(line.upper(), terms, aspects):
                terms.skipped[reason] += 1
            number += 1
    except ValueError as error:
        raise ValueError(f"{path}, line {number}: {error}") from None
    _remove_roots(terms)
    if not terms:
        skipped = f" (left out: {dict(terms.skipped)})" if terms.skipped else ""
        raise ValueError(
            f"{path}: no annotation was found{skipped}; "
            "give a GAF file, or rows like P04629,GO:0005524"
        )
    return terms


def _add_row(line: str, terms: Annotations, aspects: str) -> str | None:
    """Returns the reason, if the row gives no positive label."""
    if line.lstrip(' "').startswith(("!", "#")):
        return None
    columns = [column.strip(' "\r\n') for column in line.split("\t")]
    _, protein, _, qualifier, term, _, evidence, _, aspect, *_ = columns + [""] * _GAF_COLUMNS
    if protein and _TERM.fullmatch(term) and aspect in ("F", "P", "C"):
        if aspect not in aspects:
            return "another aspect"
        if evidence in _NO_DATA:
            return "evidence ND"
        listed = terms.setdefault(protein, set())
        if "NOT" in re.findall("[A-Z]+", qualifier):
            return "qualifier NOT"
        listed.add(term)
        return None
    words = [word for word in _SEPARATORS.split(line) if word]
    found = {word for word in words if _TERM.fullmatch(word)}
    others = [word for word in words if word not in found]
    # A title, a header, a blank row, or a protein with no term.
    if not _TERM_AS_TYPED.search(line) and (not terms or len(words) < 2):
        return "no GO term" if words else None
    if not found or len(others) != 1:
        raise ValueError(
            f"expected a whole GAF row, or one protein and its terms as in P04629,GO:0005524, "
            f"but found {line.strip()[:60]!r}; correct the row, or remove its other columns"
        )
    if set(aspects) != set("FPC"):
        raise ValueError("only a GAF row names its term's aspect; give a GAF file, or no aspects=")
    terms.setdefault(others[0], set()).update(found)
    return None


def _remove_roots(terms: Annotations) -> None:
    """A root term is GO's way to say that nothing is known, even where there is no evidence code.

    It stays only where all proteins have it beside other terms, as after propagation.
    """
    informative = [listed for listed in terms.values() if listed - _ROOTS]
    propagated = _ROOTS.intersection(*informative)
    for protein, listed in list(terms.items()):
        roots = listed & _ROOTS
        if roots and roots == listed:
            del terms[protein]
        else:
            roots -= propagated
            listed -= roots
        terms.skipped.update("root term" for _ in roots)
