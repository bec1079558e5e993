"""A cached PyG data set of protein graphs with GO labels."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, Dataset
from torch_geometric.utils import to_undirected
from tqdm.auto import tqdm

from augforest_graph.datasets.proteins.annotations import read_annotations
from augforest_graph.datasets.proteins.files import ProteinFiles, find_structures
from augforest_graph.datasets.proteins.residues import AMINO_ACIDS
from augforest_graph.datasets.proteins.structures import ContactGraph, read_file, read_protein

# Raise this whenever a file would be read differently.
_CACHE_VERSION = 2


class ProteinDataset(Dataset):
    """A graph for each annotated protein: a node for each residue, an edge for each contact.

    `x` is the amino acid, one-hot over 20 kinds and "other". `y` has the shape (1, terms).

    Args:
        root: A folder for the cache. Only new or changed structure files are read again.
        structures: A folder of .pdb or .cif files, gzipped or not, searched recursively.
        annotations: A GAF file, or a table of proteins and GO terms, gzipped or not.
        cutoff: The greatest distance between two joined C-alpha atoms, in ångströms.
        min_proteins: A term is a target if at least this many of the proteins have it.
        aspects: Which of a GAF file's ontologies to use: function, process and component.
        skip_unreadable: Warn of unreadable files and go on without them, instead of raising.

    Attributes:
        proteins: The name of each graph of the whole data set.
        terms: The GO term of each column of `y`.
        unannotated: Proteins that were left out because the annotations do not list them.
        without_structure: Annotated proteins that have no structure file.
        skipped_files: Why each file in the folder that gave no graph was left out.
        skipped_annotations: How many annotations gave no positive label, by reason.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        structures: str | os.PathLike[str],
        annotations: str | os.PathLike[str],
        *,
        cutoff: float = 6.0,
        min_proteins: int = 50,
        aspects: str = "FPC",
        skip_unreadable: bool = False,
        transform: Callable[[Data], Any] | None = None,
        progress: bool = True,
    ) -> None:
        if not 0 < cutoff <= 30:
            raise ValueError(f"cutoff is in ångströms, above 0 and up to 30, not {cutoff}")
        if not aspects or not set(aspects) <= set("FPC"):
            raise ValueError(f"aspects must be some of the letters 'FPC', not {aspects!r}")
        super().__init__(os.fspath(root), transform)
        files, self.skipped_files = find_structures(Path(structures).expanduser())
        if not files:
            raise ValueError(
                f"{structures} holds no .pdb or .cif file; check the path, or unpack it"
            )
        labels = read_annotations(Path(annotations).expanduser(), aspects)
        self.skipped_annotations = dict(labels.skipped)
        self.without_structure = [protein for protein in labels if protein not in files]
        self.unannotated = [protein for protein in files if protein not in labels]
        if len(self.unannotated) == len(files):
            raise ValueError(
                f"no structure (such as {self.unannotated[0]}) is among the annotated proteins "
                f"(such as {next(iter(labels))}); name each file after its protein's accession"
            )

        annotated = {protein: parts for protein, parts in files.items() if protein in labels}
        self._cached, faults = _build(annotated, Path(self.root), float(cutoff), progress)
        if faults:
            listing = f"{len(faults)} of {len(annotated)} proteins cannot be read:\n"
            listing += "\n".join(faults.values())
            if not skip_unreadable or not self._cached:
                raise ValueError(
                    f"{listing}\nThe rest are cached. Correct these, or set skip_unreadable."
                )
            warnings.warn(listing, stacklevel=2)
        for protein, reason in (dict.fromkeys(self.unannotated, "no annotation") | faults).items():
            self.skipped_files |= dict.fromkeys(files[protein].fragments.values(), reason)
        self.proteins = list(self._cached)
        frequency = Counter(term for protein in self.proteins for term in labels[protein])
        self.terms = sorted(term for term, count in frequency.items() if count >= min_proteins)
        if not self.terms:
            raise ValueError(
                f"no GO term has {min_proteins} proteins; the commonest has "
                f"{max(frequency.values(), default=0)}, so lower min_proteins"
            )
        columns = {term: column for column, term in enumerate(self.terms)}
        self._positives = [[columns[t] for t in labels[p] if t in columns] for p in self.proteins]

    def __repr__(self) -> str:
        counts = f"terms={len(self.terms)}, skipped_files={len(self.skipped_files)}"
        return f"{type(self).__name__}({len(self)}, {counts})"

    def len(self) -> int:
        return len(self.proteins)

    def get(self, idx: int) -> Data:
        protein = self.proteins[idx]
        with np.load(self._cached[protein]) as arrays:
            residues, contacts = (torch.from_numpy(arrays[k]).long() for k in ContactGraph._fields)
        y = torch.zeros(1, len(self.terms))
        y[0, self._positives[idx]] = 1
        edge_index = to_undirected(contacts.T, num_nodes=len(residues))
        return Data(torch.eye(len(AMINO_ACIDS))[residues], edge_index, y=y, name=protein)


def _build(
    proteins: Mapping[str, ProteinFiles], root: Path, cutoff: float, progress: bool
) -> tuple[dict[str, Path], dict[str, str]]:
    """Each protein's cache file, or else its fault.

    A protein is cached as soon as it is read, so a fault or Ctrl-C loses nothing.
    """
    root.mkdir(parents=True, exist_ok=True)
    cached, faults = {}, {}
    for protein, files in tqdm(proteins.items(), desc="proteins", disable=not progress):
        try:
            sources = [*files.fragments.values(), *(copy for _, copy in files.copies)]
            stamps = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in sources]
            key = hashlib.sha256(repr((_CACHE_VERSION, cutoff, stamps)).encode()).hexdigest()[:16]
            path = root.resolve() / f"{protein}-{key}.npz"
            graph = None if path.exists() else _read(files, cutoff)
        except (OSError, ValueError) as error:
            faults[protein] = str(error)
            continue
        if graph:
            unfinished = path.with_suffix(f".{os.getpid()}.tmp.npz")
            np.savez(unfinished, **graph._asdict())
            unfinished.replace(path)
        cached[protein] = path
    return cached, faults


def _read(files: ProteinFiles, cutoff: float) -> ContactGraph:
    for chosen, copy in files.copies:
        both: list[Any] = [read_file(chosen, cutoff), read_file(copy, cutoff)]
        if not all(map(np.array_equal, *both)):
            raise ValueError(
                f"{chosen} and {copy} hold different structures of one protein; "
                "rename or remove one"
            )
    return read_protein(files.fragments, cutoff)
