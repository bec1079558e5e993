"""Which amino acid a residue's name stands for, in the PDB and in force fields."""

from functools import cache

from augforest_graph.datasets.proteins.atoms import gemmi

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWYX"
OTHER = AMINO_ACIDS.index("X")

# Amber, CHARMM, GROMOS and OPLS name a residue after its protonation state or its bonds. Most
# of their four-letter names, such as HISD and ASPP, start with the usual three.
_FORCE_FIELD_NAMES = {
    "H": "HID HIE HIP HIN HSD HSE HSP HSC HSH HS2 HD1 HD2 HE1 HE2",
    "C": "CYX CYM CYN CYH CY1 CY2",
    "D": "ASH AS4 APP",
    "E": "GLH GL4 GLP PGLU",
    "K": "LYN LSN LYP",
    "R": "ARN",
    "Q": "QLN",
    "Y": "TYM",
    "S": "S1P SP1 SP2",
    "T": "T1P THP THP1 THP2",
}
_FORCE_FIELD_LETTERS = {
    name: letter for letter, names in _FORCE_FIELD_NAMES.items() for name in names.split()
}
# Calcium ions and the caps on a chain's ends, which may have an atom named CA.
IONS_AND_CAPS = {"CA", "CAL", "CA2", "CA2+", "ACE", "NME", "NMA", "NAC", "NHE", "NH2", "CT3"}


def amino_acid(name: str, parent: str) -> int | None:
    """The position in `AMINO_ACIDS`, or `None` for a name that is not known as an amino acid.

    A modified residue counts as the `parent` that the file says it was made from. That overrides a
    force field's name, which may be something else in the PDB: HSE is homoserine there.
    """
    own, inherited = _by_name(name), _by_name(parent)
    unsure = own in (None, OTHER) or name in _FORCE_FIELD_LETTERS
    return inherited if unsure and inherited is not None else own


@cache
def _by_name(name: str) -> int | None:
    if name in _FORCE_FIELD_LETTERS:
        return AMINO_ACIDS.index(_FORCE_FIELD_LETTERS[name])
    if len(name) == 4:
        # Amber marks the first and last residues, as in NALA and CHIE.
        terminal = _by_name(name[1:]) if name[0] in "NC" else None
        return _by_name(name[:3]) if terminal is None else terminal
    known = gemmi.find_tabulated_residue(name)
    if not (known and known.is_amino_acid()):
        return None
    letter = known.one_letter_code.upper()
    return AMINO_ACIDS.index(letter) if letter in AMINO_ACIDS else OTHER
