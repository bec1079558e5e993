"""The atoms named CA in the first model of a PDB or mmCIF file, in the file's order.

gemmi's `Structure` identifies a residue by chain and number, and cuts its name to three letters.
Simulations repeat numbers, leave chains unnamed and use four letters, so records are read instead.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from augforest_graph.datasets.text_files import count_lines, lines_of

try:
    import gemmi as gemmi
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("protein graphs need gemmi: pip install gemmi") from error

# The HIV capsid, among the largest entries in the PDB, has 2.4 million atoms.
MAX_LINES = 10_000_000
_END_OF_COORDINATES = 54


class Atom(NamedTuple):
    residue: str
    parent: str  # the residue that the file says it was made from, or ""
    chain: tuple[str, str, int]  # the name, the segment, and the number of TER records above
    number: str  # with the insertion code
    alternative: str  # the letter of an alternative location, or ""
    hetero: bool  # whether the file leaves open that it is a ligand
    position: tuple[float, ...]


def read_atoms(path: Path) -> list[Atom]:
    is_mmcif = path.name.lower().removesuffix(".gz").endswith("cif")
    return list(_mmcif_atoms(path) if is_mmcif else _pdb_atoms(path))


def _pdb_atoms(path: Path) -> Iterator[Atom]:
    parents: dict[str, str] = {}
    first_residue, chain_ends, ended = None, 0, False
    for number, line in enumerate(lines_of(path), start=1):
        if number > MAX_LINES:
            raise ValueError(f"its first model is past the limit of {MAX_LINES:,} lines; trim it")
        if line.startswith(("ATOM", "HETATM")):
            if len(line) < _END_OF_COORDINATES:
                raise ValueError(f"line {number} is cut short; download or save the file again")
            if line[12:16].strip() != "CA":
                continue
            identity = line[17:27], line[72:76].strip()
            # END separates the frames of a trajectory, but also chains that were pasted together.
            if ended and identity == first_residue:
                return
            first_residue, ended = first_residue or identity, False
            try:
                position = tuple(float(line[start : start + 8]) for start in (30, 38, 46))
            except ValueError:
                raise ValueError(
                    f"line {number} has no coordinates in columns 31 to 54; save it again as PDB"
                ) from None
            residue, chain = line[17:21].strip(), (line[21], identity[1], chain_ends)
            parent, hetero = parents.get(line[17:20].strip(), ""), line.startswith("HETATM")
            yield Atom(residue, parent, chain, line[22:27], line[16].strip(), hetero, position)
        elif line.startswith(("ENDMDL", "MODEL")) and first_residue:
            return
        elif line.startswith("MODRES"):
            parents[line[12:15].strip()] = line[24:27].strip()
        elif line[:6].rstrip() == "END" or line.startswith("TER"):
            chain_ends += 1
            ended = ended or line.startswith("END")


def _mmcif_atoms(path: Path) -> Iterator[Atom]:
    count_lines(path, MAX_LINES)
    try:
        block = gemmi.cif.read(str(path))[0]
    except (RuntimeError, ValueError, IndexError) as error:
        raise ValueError(f"it is no mmCIF file ({error}); download it again") from None

    def pairs(category: str, key: str, value: str) -> dict[str, str]:
        return {row.str(0): row.str(1) for row in block.find(category, [key, value])}

    entity_types = pairs("_entity.", "id", "type")
    parents = pairs("_pdbx_struct_mod_residue.", "label_comp_id", "parent_comp_id")
    table = block.find_mmcif_category("_atom_site.")
    columns = {tag.lower().removeprefix("_atom_site."): n for n, tag in enumerate(table.tags)}

    def cell(row: int, *tags: str) -> str:
        """From the first of the columns that has a value."""
        values = (table[row].str(columns[tag]) for tag in tags if tag in columns)
        return next(filter(None, values), "")

    names = columns.get("label_atom_id", columns.get("auth_atom_id"))
    if names is None:
        raise ValueError("it lists no atoms; download it again")
    first_model = cell(0, "pdbx_pdb_model_num")
    for row, name in enumerate(table.column(names)):
        if name.strip("\"'") != "CA" or cell(row, "pdbx_pdb_model_num") != first_model:
            continue
        entity_type = entity_types.get(cell(row, "label_entity_id"), "").lower()
        if entity_type not in ("", "polymer"):
            continue
        residue = cell(row, "label_comp_id", "auth_comp_id")
        yield Atom(
            residue,
            parents.get(residue, ""),
            (cell(row, "auth_asym_id"), cell(row, "label_asym_id"), 0),
            cell(row, "auth_seq_id", "label_seq_id") + cell(row, "pdbx_pdb_ins_code"),
            cell(row, "label_alt_id"),
            not entity_type and cell(row, "group_pdb") == "HETATM",
            tuple(gemmi.cif.as_number(cell(row, f"cartn_{axis}")) for axis in "xyz"),
        )
