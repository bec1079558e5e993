"""From a structure file to residues and their contacts."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

try:
    import gemmi
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("protein graphs need gemmi: pip install gemmi") from error

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWYX"
# AlphaFold DB covers a long protein with windows that start this many residues apart.
_FRAGMENT_STRIDE = 200
_FILE_NAME = re.compile(r"(?P<stem>[^.].*)\.(?P<format>pdb|ent|cif|mmcif)(\.gz)?", re.IGNORECASE)
_ALPHAFOLD = re.compile(r"AF-(?P<protein>.+)-F(?P<fragment>\d+)-MODEL_V(?P<version>\d+)")


class Structure(NamedTuple):
    residues: NDArray[np.uint8]  # positions in AMINO_ACIDS
    contacts: NDArray[np.int32]  # (pairs, 2), the lower number first


def find_structures(paths: Iterable[Path]) -> dict[str, dict[int, Path]]:
    """Each protein's files by fragment. Of two copies, the newer model wins, and then mmCIF."""
    ranked = []
    for path in paths:
        if name := _FILE_NAME.fullmatch(path.name):
            stem = name["stem"].upper()
            parts = _ALPHAFOLD.fullmatch(stem) or {"protein": stem, "fragment": 1, "version": 0}
            rank = int(parts["version"]), "cif" in name["format"].lower(), path
            ranked.append((str(parts["protein"]), int(parts["fragment"]), rank))
    found: dict[str, dict[int, Path]] = {}
    for protein, fragment, (_, _, path) in sorted(ranked):
        found.setdefault(protein, {})[fragment] = path
    return found


def read_protein(fragments: Mapping[int, Path], cutoff: float) -> Structure:
    """Join fragments along the sequence. Each has its own frame, and its own contacts."""
    residues = np.empty(0, np.uint8)
    contacts = []
    for place, (number, path) in enumerate(sorted(fragments.items())):
        if number != place + 1:
            raise ValueError(f"{path}: fragment F{place + 1} is missing; add its file")
        part = _read_file(path, cutoff)
        start = place * _FRAGMENT_STRIDE
        overlap = residues[start:]
        if place and not (len(overlap) and np.array_equal(part.residues[: len(overlap)], overlap)):
            raise ValueError(
                f"{path}: its sequence does not continue fragment F{place}; "
                "take all fragments from one release"
            )
        residues = np.concatenate((residues[:start], part.residues))
        contacts.append(part.contacts + start)
    pairs = np.concatenate(contacts).astype(np.int64)
    codes = np.unique(pairs[:, 0] * len(residues) + pairs[:, 1])
    return Structure(residues, np.stack(np.divmod(codes, len(residues)), 1).astype(np.int32))


def _read_file(path: Path, cutoff: float) -> Structure:
    try:
        structure = gemmi.read_structure(str(path))
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise ValueError(f"{path}: {error}; download it again") from error
    del structure[1:]
    structure.remove_alternative_conformations()
    structure.setup_entities()
    parents = {modified.res_id.name: modified.parent_comp_id for modified in structure.mod_residues}
    residues, positions = [], []
    for residue in (residue for model in structure for chain in model for residue in chain):
        # Calcium is named CA too, and a free amino acid is a ligand.
        alpha = residue.find_atom("CA", "*", gemmi.Element("C"))
        if alpha and residue.entity_type == gemmi.EntityType.Polymer:
            residues.append(_amino_acid(residue.name, parents))
            positions.append(alpha.pos.tolist())
    if not residues or not np.isfinite(positions).all():
        raise ValueError(
            f"{path}: it has no amino acids with valid positions; replace or remove it"
        )
    pairs: Any = KDTree(positions).query_pairs(cutoff, output_type="ndarray")
    return Structure(np.array(residues, np.uint8), pairs.astype(np.int32))


def _amino_acid(name: str, parents: Mapping[str, str]) -> int:
    """A modified residue counts as the one that it was made from."""
    for candidate in (name, parents.get(name, name)):
        known = gemmi.find_tabulated_residue(candidate)
        if known and known.is_amino_acid() and known.one_letter_code.upper() in AMINO_ACIDS[:-1]:
            return AMINO_ACIDS.index(known.one_letter_code.upper())
    return AMINO_ACIDS.index("X")
