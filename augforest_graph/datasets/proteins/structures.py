"""From a structure file to residues and their contacts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from augforest_graph.datasets.proteins.atoms import Atom, read_atoms
from augforest_graph.datasets.proteins.residues import IONS_AND_CAPS, OTHER, amino_acid

# AlphaFold DB covers a long protein with windows that start this many residues apart.
_FRAGMENT_STRIDE = 200
# C-alpha atoms across a peptide bond are 2.9 to 3.8 ångströms apart. These leave some room.
_SHORTEST_STEP, _LONGEST_STEP = 2.5, 4.3
# In a cube as wide as the shortest step. Real structures have one or two.
_MOST_ATOMS_IN_A_CUBE = 20


class ContactGraph(NamedTuple):
    residues: NDArray[np.uint8]  # positions in AMINO_ACIDS
    contacts: NDArray[np.int32]  # (pairs, 2), the lower number first


def read_protein(fragments: Mapping[int, Path], cutoff: float) -> ContactGraph:
    """Join fragments along the sequence. Each has its own coordinates, and its own contacts."""
    residues, contacts = np.empty(0, np.uint8), []
    for place, (number, path) in enumerate(sorted(fragments.items())):
        if number != place + 1:
            raise ValueError(f"{path}: fragment F{place + 1} is missing; add its file")
        part = read_file(path, cutoff)
        start = place * _FRAGMENT_STRIDE
        overlap = residues[start:]
        if place and not (len(overlap) and np.array_equal(part.residues[: len(overlap)], overlap)):
            raise ValueError(
                f"{path}: its sequence does not continue fragment F{place}; "
                "take all fragments from one release"
            )
        residues = np.concatenate((residues[:start], part.residues))
        contacts.append(part.contacts + start)
    return ContactGraph(residues, np.unique(np.concatenate(contacts), axis=0))


def read_file(path: Path, cutoff: float) -> ContactGraph:
    try:
        atoms = _chain_residues(_first_locations(read_atoms(path)))
        positions = np.array([atom.position for atom in atoms])
        if not atoms or not np.isfinite(positions).all():
            raise ValueError("it has no amino acids with valid positions; replace or remove it")
        # Placeholder coordinates would join every residue to every other.
        _, counts = np.unique(positions // _SHORTEST_STEP, axis=0, return_counts=True)
        if counts.max() > _MOST_ATOMS_IN_A_CUBE:
            raise ValueError(
                f"{counts.max()} of its residues lie in one place; give positions in ångströms"
            )
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    kinds = (amino_acid(atom.residue, atom.parent) for atom in atoms)
    residues = [OTHER if kind is None else kind for kind in kinds]
    pairs: Any = KDTree(positions).query_pairs(cutoff, output_type="ndarray")
    return ContactGraph(np.array(residues, np.uint8), pairs[np.lexsort(pairs.T)].astype(np.int32))


def _first_locations(atoms: Iterable[Atom]) -> Iterator[Atom]:
    """Without later alternative locations. Any other repeated number is a new residue."""
    letters: dict[tuple[object, ...], set[str]] = {}
    previous = None
    for atom in atoms:
        key = atom.chain, atom.number
        seen = letters.get(key, set())
        new_letter = atom.alternative != "" and atom.alternative not in seen
        if previous and (previous.chain, previous.number) == key:
            repeated = new_letter or math.dist(previous.position, atom.position) < _SHORTEST_STEP
        else:
            repeated = new_letter and any(seen)
        if repeated:
            seen.add(atom.alternative)
        else:
            letters[key], previous = {atom.alternative}, atom
            yield atom


def _chain_residues(atoms: Iterable[Atom]) -> list[Atom]:
    """Without ions, caps, ligands and free amino acids."""
    candidates = (atom for atom in atoms if atom.residue not in IONS_AND_CAPS)
    chains = [_polymer(list(chain)) for _, chain in groupby(candidates, lambda atom: atom.chain)]
    # Simulations write a free amino acid as a chain of its own, after the protein.
    if any(len(chain) > 1 for chain in chains):
        while len(chains[-1]) <= 1:
            chains.pop()
    return [atom for chain in chains for atom in chain]


def _polymer(chain: Sequence[Atom]) -> list[Atom]:
    """All up to the last ordinary amino acid, and whatever is bonded to a neighbour after it."""
    kinds = (amino_acid(atom.residue, atom.parent) for atom in chain)
    known = [place for place, kind in enumerate(kinds) if kind is not None]
    if not known:
        return []
    last = max((place for place in known if not chain[place].hetero), default=-1)
    steps = (math.dist(first.position, second.position) for first, second in pairwise(chain))
    bonded = [False, *(step <= _LONGEST_STEP for step in steps), False]
    return [
        atom
        for place, atom in enumerate(chain)
        if place <= last or bonded[place] or bonded[place + 1]
    ]
