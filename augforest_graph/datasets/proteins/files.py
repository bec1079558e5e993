"""Finding each protein's structure files in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FILE_NAME = re.compile(r"(?P<stem>[^.].*)\.(?P<format>pdb|ent|cif|mmcif)(\.gz)?", re.IGNORECASE)
_ALPHAFOLD = re.compile(r"AF-(?P<protein>.+)-F(?P<fragment>\d+)-MODEL_V(?P<version>\d+)")


class ProteinFiles(NamedTuple):
    fragments: dict[int, Path]
    copies: list[tuple[Path, Path]]  # a fragment's file, and one that must hold the same structure


def find_structures(folder: Path) -> tuple[dict[str, ProteinFiles], dict[Path, str]]:
    """Each protein's files, and why each of the other files is not used.

    The newest model wins, and within one folder, mmCIF.
    """
    skipped: dict[Path, str] = {}
    candidates: dict[tuple[str, int], list[tuple[int, bool, Path]]] = {}
    for path in _files_below(folder):
        if name := _FILE_NAME.fullmatch(path.name):
            stem = name["stem"].upper()
            parts = _ALPHAFOLD.fullmatch(stem) or {"protein": stem, "fragment": 1, "version": 0}
            rank = int(parts["version"]), "cif" in name["format"].lower(), path
            candidates.setdefault((str(parts["protein"]), int(parts["fragment"])), []).append(rank)
        else:
            skipped[path] = "it is hidden, or is no .pdb, .ent, .cif or .mmcif file"
    found: dict[str, ProteinFiles] = {}
    for (protein, fragment), ranked in sorted(candidates.items()):
        *others, (newest, best_is_mmcif, best) = sorted(ranked)
        files = found.setdefault(protein, ProteinFiles({}, []))
        files.fragments[fragment] = best
        for version, is_mmcif, path in others:
            skipped[path] = f"{best} is used instead"
            if version == newest and (is_mmcif == best_is_mmcif or path.parent != best.parent):
                files.copies.append((best, path))
    return found, skipped


def _files_below(folder: Path) -> Iterator[Path]:
    """Links are followed, and a folder that several lead to is listed once."""

    def refuse(error: OSError) -> None:
        problem = f"{error.filename} cannot be listed ({error.strerror})"
        raise ValueError(f"{problem}; check the path, or unpack it")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))
