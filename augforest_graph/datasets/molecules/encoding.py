"""OGB's categories for atoms and bonds. A value that is not listed gets a column's last number."""

from collections.abc import Iterable


class Column(dict[object, int]):
    def __init__(self, getter: str, values: Iterable[object], size: int) -> None:
        """`getter` is the RDKit method that reads the value."""
        super().__init__((value, number) for number, value in enumerate(values))
        self.getter, self.size = getter, size

    def __missing__(self, value: object) -> int:
        # RDKit's enumerations are listed by name, and remembered by value.
        return self.setdefault(value, self.get(str(value), self.size - 1))


ATOM_COLUMNS = (
    Column("GetAtomicNum", range(1, 119), 119),
    Column(
        "GetChiralTag",
        [f"CHI_{name}" for name in ("UNSPECIFIED", "TETRAHEDRAL_CW", "TETRAHEDRAL_CCW", "OTHER")],
        5,
    ),
    Column("GetTotalDegree", range(11), 12),
    Column("GetFormalCharge", range(-5, 6), 12),
    Column("GetTotalNumHs", range(9), 10),
    Column("GetNumRadicalElectrons", range(5), 6),
    Column("GetHybridization", ["SP", "SP2", "SP3", "SP3D", "SP3D2"], 6),
    Column("GetIsAromatic", [False, True], 2),
    Column("IsInRing", [False, True], 2),
)
BOND_COLUMNS = (
    Column("GetBondType", ["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"], 5),
    Column("GetStereo", [f"STEREO{name}" for name in ("NONE", "Z", "E", "CIS", "TRANS")], 6),
    Column("GetIsConjugated", [False, True], 2),
)
