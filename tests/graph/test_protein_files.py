"""Structures as simulations write them, untidy folders, and annotations that say nothing."""

import gzip
import hashlib
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

gemmi = pytest.importorskip("gemmi")

from augforest_graph import ProteinDataset  # noqa: E402
from augforest_graph.datasets.proteins.annotations import read_annotations  # noqa: E402
from augforest_graph.datasets.proteins.structures import read_protein  # noqa: E402
from tests.graph.test_proteins import (  # noqa: E402
    ONE,
    REAL,
    TWO,
    close_pairs,
    coil,
    gaf,
    needs_real_files,
    sequence_of,
    write_chain,
)


def record(residue, number, xyz, segment="", name=" CA ", kind="ATOM", alternative=" "):
    """With no chain letter and no element, and room for four letters, as CHARMM writes it."""
    where = "".join(f"{value:8.3f}" for value in xyz)
    identity = f"{name}{alternative}{residue:<4} {number:>4}"
    return f"{kind:<6}    1 {identity}    {where}  1.00  0.00      {segment:<4}\n"


def straight(names, **options):
    return "".join(record(name, n, (3.8 * n, 0, 0), **options) for n, name in enumerate(names))


def read(folder, text, name="x.pdb"):
    (folder / name).write_text(text)
    return read_protein({1: folder / name}, 6)


FORCE_FIELDS = {
    "H": "HID HIE HIP HSD HSE HSP HISD HISH HIS1 NHIE CHID",
    "C": "CYX CYM CYS2 CYSH CCYX",
    "D": "ASH ASPP ASPH",
    "E": "GLH GLUP CGLU",
    "K": "LYN LSN LYSH NLYS",
    "A": "NALA CALA",
    "M": "NMET",
    "S": "CSER",
}


@pytest.mark.parametrize("options", [{}, {"kind": "HETATM"}, {"name": "CA  "}])
@pytest.mark.parametrize("letter", FORCE_FIELDS)
def test_force_field_names_are_their_amino_acid(letter, options, tmp_path):
    names = FORCE_FIELDS[letter].split()
    structure = read(tmp_path, straight([*names, "GLY", *names], **options))
    assert sequence_of(structure) == letter * len(names) + "G" + letter * len(names)


def test_an_mmcif_file_without_entities_is_read_like_a_pdb_file(tmp_path):
    tags = "group_PDB label_atom_id label_comp_id label_asym_id auth_asym_id auth_seq_id"
    text = "data_x\nloop_\n"
    text += "".join(f"_atom_site.{tag}\n" for tag in f"{tags} Cartn_x Cartn_y Cartn_z".split())
    for y, segment in enumerate(["PROA", "PROB"]):
        for n, name in enumerate(["HIE", "CYX", "CALA"]):
            text += f"ATOM CA {name} {segment} . {n} {3.8 * n} {9 * y} 0\n"
    structure = read(tmp_path, text + "HETATM CA CA I . 1 1 1 1\n", "x.cif")
    assert sequence_of(structure) == "HCAHCA"
    assert structure.contacts.tolist() == [[0, 1], [1, 2], [3, 4], [4, 5]]


def test_a_files_own_parent_overrides_only_a_name_that_is_in_doubt(tmp_path):
    parents = "MODRES 1ABC HSE A    1  SER\nMODRES 1ABC ASP A    9  ASN\n"
    assert sequence_of(read(tmp_path, parents + straight(["ASP", "HSE"]))) == "DS"


def test_caps_water_ions_and_ligands_are_no_residues(tmp_path):
    text = straight(["ACE", "ALA", "XYZ", "GLY", "NMA"])
    text += record("LIG", 6, (0, 9, 0)) + record("TIP3", 7, (0, 20, 0), name=" OH2")
    text += record("CA", 8, (11, 3, 0)) + record("CAL", 9, (11, 0, 3)) + "TER\n"
    assert sequence_of(read(tmp_path, text + record("GLU", 10, (30, 0, 0)))) == "AXG"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(2, 9), min_size=1, max_size=4),
    st.sampled_from(["", "TER\n"]),
    st.booleans(),
    st.sampled_from([str, lambda n: str(n % 3), lambda n: f"{9998 + n:x}", lambda n: "****"]),
)
def test_every_chain_is_read_however_it_is_named_and_numbered(
    tmp_path_factory, lengths, end, segments, numbered
):
    positions, text = iter(whole := coil(sum(lengths))), ""
    for chain, length in enumerate(lengths):
        for n in range(length):
            text += record("ALA", numbered(n), next(positions), f"PRO{chain}" * segments)
        text += end
    structure = read(tmp_path_factory.getbasetemp(), text)
    assert len(structure.residues) == len(whole)
    assert np.array_equal(structure.contacts, close_pairs(whole))


def test_end_closes_a_frame_but_not_pasted_chains(tmp_path):
    first, second = (straight(["ALA", "GLY"], segment=name) + "END\n" for name in "AB")
    assert sequence_of(read(tmp_path, first * 3)) == "AG"
    assert sequence_of(read(tmp_path, first + second)) == "AGAG"


def test_alternative_locations_may_come_in_blocks(tmp_path):
    text = straight(["ALA", "GLY"], alternative="A") + straight(["SER", "GLY"], alternative="B")
    assert sequence_of(read(tmp_path, text)) == "AG"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (straight(["ALA"] * 3)[:-30], "line 3 is cut short"),
        ("".join(record("ALA", n, (0, 0, 0)) for n in range(50)), "50 of its residues lie in one"),
    ],
)
def test_a_faulty_structure_is_named(text, message, tmp_path):
    with pytest.raises(ValueError, match=rf"x\.pdb: {message}"):
        read(tmp_path, text)


@needs_real_files
@pytest.mark.parametrize("name", ["1A8O.pdb", "4ZHL.cif.gz", "7DDO.pdb.gz"])
def test_real_contacts_are_those_of_gemmis_polymers(name):
    structure = gemmi.read_structure(str(REAL / "pdb" / name))
    structure.setup_entities()
    residues = [r for chain in structure[0] for r in chain.get_polymer().first_conformer()]
    expected = close_pairs([residue.get_ca().pos.tolist() for residue in residues])
    assert np.array_equal(read_protein({1: REAL / "pdb" / name}, 6).contacts, expected)


@pytest.fixture
def build(tmp_path):
    write_chain(tmp_path / "in/P1.pdb", coil(5))
    (tmp_path / "go.csv").write_text("".join(f"P{n},{ONE}\n" for n in (1, 2, 3)))
    return lambda folder="in": ProteinDataset(
        tmp_path / "cache", tmp_path / folder, tmp_path / "go.csv", min_proteins=1, progress=False
    )


def test_every_file_is_read_or_counted(build, tmp_path):
    write_chain(tmp_path / "elsewhere/P2.pdb", coil(6))
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    others = {"P3.gro", "._P1.pdb", "P9.pdb"}
    for name in others:
        write_chain(tmp_path / "in" / name, coil(4))
    dataset = build()
    assert (dataset.proteins, dataset.without_structure) == (["P1", "P2"], ["P3"])
    assert {path.name for path in dataset.skipped_files} == others
    assert "skipped_files=3" in repr(dataset)


def test_two_files_of_one_name_must_hold_one_structure(build, tmp_path):
    packed = gzip.compress((tmp_path / "in/P1.pdb").read_bytes())
    (tmp_path / "in/P1.pdb.gz").write_bytes(packed)
    assert (len(build()), len(build().skipped_files)) == (1, 1)
    write_chain(tmp_path / "in/a_mutant/P1.pdb", coil(5), first=1)
    with pytest.raises(ValueError, match=r"a_mutant.* hold different structures"):
        build()


def test_a_cache_tells_apart_files_of_one_name_size_and_time(build, tmp_path):
    write_chain(tmp_path / "other/P1.pdb", coil(5), first=1)
    for folder in ("in", "other"):
        os.utime(tmp_path / folder / "P1.pdb", (0, 0))
    assert not build()[0].x.equal(build("other")[0].x)


def test_a_cache_of_the_first_version_is_not_used(build, tmp_path):
    facts = (tmp_path / "in/P1.pdb").stat()
    key = repr((1, 6.0, [("P1.pdb", facts.st_size, facts.st_mtime_ns)]))
    (tmp_path / "cache").mkdir()
    stale = tmp_path / f"cache/P1-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
    np.savez(stale, residues=np.array([20, 20]), contacts=np.array([[0, 1]]))
    assert build()[0].num_nodes == 5


FUNCTION = "GO:0003674"


def test_rows_that_say_that_nothing_is_known_are_no_annotations(tmp_path):
    unknown = (gaf("P1", FUNCTION) + gaf("P2", FUNCTION) + gaf("P3", TWO)).replace("IEA", "ND")
    (tmp_path / "go.gaf").write_text(unknown + gaf("P1", ONE, aspect="P") + gaf("P4", FUNCTION))
    terms = read_annotations(tmp_path / "go.gaf")
    assert terms == {"P1": {ONE}}
    assert terms.skipped == {"evidence ND": 3, "root term": 1}


def test_a_table_keeps_a_root_term_only_if_it_was_propagated(tmp_path):
    path = tmp_path / "go.csv"
    path.write_text(f"P1,{FUNCTION},{ONE}\nP2,{TWO}\nP3,{FUNCTION}\n")
    assert read_annotations(path) == {"P1": {ONE}, "P2": {TWO}}
    path.write_text(f"P1,{FUNCTION},{ONE}\nP2,{FUNCTION},{TWO}\n")
    assert read_annotations(path) == {"P1": {FUNCTION, ONE}, "P2": {FUNCTION, TWO}}
    with pytest.raises(ValueError, match="only a GAF row names its term's aspect"):
        read_annotations(path, "F")


@pytest.mark.parametrize("row", [gaf("", ONE), gaf("P2", ONE, aspect=""), f"P2\t{ONE}\tND"])
def test_a_row_with_other_columns_is_named(row, tmp_path):
    (tmp_path / "go.gaf").write_text(gaf("P1", ONE) + row)
    with pytest.raises(ValueError, match="line 2"):
        read_annotations(tmp_path / "go.gaf")
