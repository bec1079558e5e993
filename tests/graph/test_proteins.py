import gzip
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

pytest.importorskip("gemmi")

from augforest_graph import ProteinDataset
from augforest_graph.datasets.proteins import dataset as building
from augforest_graph.datasets.proteins.annotations import read_annotations
from augforest_graph.datasets.proteins.residues import AMINO_ACIDS
from augforest_graph.datasets.proteins.structures import read_protein
from tests.helpers import REAL_DATA

REAL = REAL_DATA / "proteins"
needs_real_files = pytest.mark.skipif(
    not REAL.is_dir(), reason="needs real structures: set AUGFOREST_DATA"
)
NAMES = ["ALA", "GLY", "LYS", "TRP", "SER", "VAL", "MET"]


def atom(residue, number, xyz, record="ATOM", chain="A", altloc=" ", code=" ", element="C"):
    name = "CA  " if element == "CA" else " CA "
    where = "".join(f"{value:8.3f}" for value in xyz)
    return (
        f"{record:<6}{number:5} {name}{altloc}{residue:>3} {chain}{number:4}{code}   "
        f"{where}  1.00  0.00          {element:>2}\n"
    )


def write_chain(path, positions, first=0):
    path.parent.mkdir(exist_ok=True)
    rows = (atom(NAMES[(first + i) % 7], i + 1, xyz) for i, xyz in enumerate(positions))
    path.write_text("".join(rows) + "END\n")


def coil(count):
    steps = np.random.default_rng(count).normal(size=(count, 3))
    return (3.8 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(0).round(3)


def close_pairs(positions):
    return np.argwhere(np.triu(cdist(positions, positions) <= 6, 1))


def sequence_of(structure):
    return "".join(AMINO_ACIDS[kind] for kind in structure.residues)


def test_only_the_first_models_amino_acids_become_nodes(tmp_path):
    model = [
        atom("ALA", 1, (0, 0, 0)),
        atom("SER", 2, (3.8, 0, 0), altloc="A"),
        atom("SER", 2, (90, 0, 0), altloc="B"),
        atom("GLY", 2, (7.6, 0, 0), code="A"),
        atom("MSE", 3, (11.4, 0, 0), "HETATM"),
        atom("LYS", 4, (15.2, 0, 0)),
        "TER\n",
        atom("TRP", 1, (0, 5, 0), chain="B"),
        atom("UNK", 2, (0, 9, 0), chain="B"),
        "TER\n",
        atom("CA", 101, (1, 1, 1), "HETATM", element="CA"),
        atom("GLU", 102, (2, 2, 2), "HETATM"),
    ]
    path = tmp_path / "x.pdb"
    path.write_text("".join(f"MODEL     {n:4}\n{''.join(model)}ENDMDL\n" for n in (1, 2)))
    structure = read_protein({1: path}, 6)
    assert sequence_of(structure) == "ASGMKWX"
    assert structure.contacts.tolist() == [[0, 1], [0, 5], [1, 2], [2, 3], [3, 4], [5, 6]]


def test_fragments_join_into_one_protein(tmp_path):
    whole = coil(1750)
    files, expected = {}, set()
    for number, start in enumerate((0, 200, 400), start=1):
        files[number] = tmp_path / f"AF-Q1-F{number}-model_v4.pdb"
        window = whole[start : start + 1400]
        write_chain(files[number], window + 50 * number, first=start)  # each in its own frame
        expected |= set(map(tuple, close_pairs(window) + start))
    structure = read_protein(files, 6)
    assert sequence_of(structure) == "AGKWSVM" * 250
    assert set(map(tuple, structure.contacts)) == expected
    with pytest.raises(ValueError, match="F2 is missing"):
        read_protein({1: files[1], 3: files[3]}, 6)
    with pytest.raises(ValueError, match="does not continue"):
        read_protein({1: files[1], 2: files[3]}, 6)


def gaf(protein, term, qualifier="enables", aspect="F"):
    columns = ["UniProtKB", protein, "G", qualifier, term, "PMID:1", "IEA", "GO:0000009", aspect]
    return "\t".join([*columns, "name", "", "protein", "taxon:9606", "20200101", "X"]) + "\n"


ONE, TWO, THREE = "GO:0000001", "GO:0000002", "GO:0000003"


def test_gaf_rows_with_not_are_no_positives(tmp_path):
    rows = gaf("P1", ONE) + gaf("P1", TWO, "NOT|enables") + gaf("P2", ONE, "NOT")
    path = tmp_path / "go.gaf.gz"
    path.write_bytes(gzip.compress(f"!gaf-version: 2.2\n{rows}{gaf('P3', TWO, '', 'P')}".encode()))
    assert read_annotations(path) == {"P1": {ONE}, "P2": set(), "P3": {TWO}}
    assert read_annotations(path, "P") == {"P3": {TWO}}


@pytest.mark.parametrize(
    "text",
    [
        f"P1,{ONE}\nP1,{TWO}\nP2,{ONE}",
        f"\ufeffMy labels\r\nProtein;GO term\r\n\r\np1;{ONE}\r\nP1; {TWO} \r\nP2;{ONE}\r\n;\r\n",
        f'Entry\tGene Ontology IDs\n"P1"\t"{ONE}; {TWO}"\nP2\t{ONE.lower()}\nP3\t\n',
        f"{ONE},P1\n{TWO},P1\n{ONE},P2\n",
    ],
)
def test_tables_as_people_save_them_read_alike(text, tmp_path):
    (tmp_path / "go.csv").write_bytes(text.encode())
    assert read_annotations(tmp_path / "go.csv") == {"P1": {ONE, TWO}, "P2": {ONE}}


@pytest.mark.parametrize("row", ["P2,GO:123", f"P2,NOT,{ONE}", "P2,5524", gaf("P2", ONE)[:35]])
def test_an_unclear_row_is_named(row, tmp_path):
    (tmp_path / "go.csv").write_text(f"P1,{ONE}\n{row}")
    with pytest.raises(ValueError, match=r"go\.csv, line 2"):
        read_annotations(tmp_path / "go.csv")


def test_a_faulty_first_row_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "go.csv").write_text(f"P1,<b>{ONE}</b>\nP2,{ONE}")
    with pytest.raises(ValueError, match="line 1"):
        read_annotations(tmp_path / "go.csv")


@pytest.fixture
def build(tmp_path):
    for name, size in (("AF-P1-F1-model_v4", 30), ("AF-P1-F1-model_v2", 5), ("p2", 12), ("P9", 4)):
        write_chain(tmp_path / "in" / f"{name}.pdb", coil(size))
    (tmp_path / "go.csv").write_text(f"P1,{ONE}\nP1,{TWO}\nP2,{ONE}\nP3,{THREE}\nP4,{THREE}\n")
    paths = tmp_path / "cache", tmp_path / "in", tmp_path / "go.csv"
    return lambda **options: ProteinDataset(*paths, **{"min_proteins": 1, **options})


def test_the_data_set_holds_contacts_and_frequent_terms(build):
    dataset = build()
    assert (dataset.proteins, dataset.unannotated) == (["P1", "P2"], ["P9"])
    assert dataset.terms == [ONE, TWO]
    assert [graph.y.tolist() for graph in dataset] == [[[1, 1]], [[1, 0]]]
    graph = dataset[0]
    assert graph.is_undirected()
    assert graph.x.argmax(1)[:3].tolist() == [AMINO_ACIDS.index(letter) for letter in "AGK"]
    forward = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    assert torch.equal(forward.T, torch.from_numpy(close_pairs(coil(30))))
    assert build(min_proteins=2).terms == [ONE]
    assert build(cutoff=10)[0].num_edges > graph.num_edges
    with pytest.raises(ValueError, match="commonest has 2"):
        build(min_proteins=3)


def test_an_unreadable_file_is_named_and_the_rest_is_not_read_again(build, tmp_path, monkeypatch):
    broken = tmp_path / "in" / "P3.cif.gz"
    broken.write_bytes(b"<html>404</html>")
    with pytest.raises(ValueError, match=r"(?s)1 of 3.*P3\.cif\.gz"):
        build()
    with pytest.warns(UserWarning, match=r"P3\.cif\.gz"):
        assert build(skip_unreadable=True).proteins == ["P1", "P2"]

    read = []
    monkeypatch.setattr(
        building,
        "read_protein",
        lambda files, cutoff: read.append(files[1].name) or read_protein(files, cutoff),
    )
    broken.unlink()
    write_chain(tmp_path / "in" / "p2.pdb", coil(13))
    assert [graph.num_nodes for graph in build()] == [30, 13]
    assert read == ["p2.pdb"]


def test_a_gzipped_file_that_was_cut_short_is_refused(tmp_path):
    write_chain(tmp_path / "x.pdb", coil(900))
    packed = gzip.compress((tmp_path / "x.pdb").read_bytes())
    (tmp_path / "x.pdb.gz").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(ValueError, match=r"x\.pdb\.gz"):
        read_protein({1: tmp_path / "x.pdb.gz"}, 6)


RESIDUES = {"1A8O": 70, "1LCD": 51, "2BEG": 130, "2XHE": 786, "3JQH": 23, "4CUP": 115, "4ZHL": 257}
RESIDUES |= {"7DDO": 791, "AF-P17538": 263, "AF-P36508": 570, "O15552": 330, "Q7Z6M3": 343}
RESIDUES |= {"P60709": 375, "P04629": 796, "E9Q0S6": 1888}


@needs_real_files
@pytest.mark.parametrize("name", RESIDUES)
def test_real_files_have_their_residues_in_either_format(name):
    first, *others = (read_protein({1: path}, 6) for path in REAL.glob(f"*/{name}*"))
    assert len(first.residues) == RESIDUES[name]
    assert "X" not in sequence_of(first)
    for other in others:
        assert sequence_of(other) == sequence_of(first)
        assert np.array_equal(other.contacts, first.contacts)


@needs_real_files
def test_real_annotations(tmp_path):
    yeast = read_annotations(REAL / "go/goa_yeast.gaf")
    assert (len(yeast), yeast.skipped) == (81, {"evidence ND": 370})
    assert len(read_annotations(REAL / "go/gene_association.goa_yeast.1.gaf")) == 228
    table = REAL / "go/alphafold_mf_labels.csv"
    dataset = ProteinDataset(tmp_path, REAL / "alphafold", table, min_proteins=1, progress=False)
    assert (len(dataset), dataset.unannotated) == (5, ["E9Q0S6", "Q7Z6M3"])
    assert sum(graph.y.sum() for graph in dataset) == 109


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/proteins.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("alphafold").mkdir()
    names = [f"P{number:05}" for number in range(50)]
    for name in names:
        write_chain(Path(f"alphafold/{name}.pdb"), coil(3))
    rows = "".join(gaf(name, ONE) for name in names)
    Path("goa_human.gaf.gz").write_bytes(gzip.compress(f"!gaf-version: 2.2\n{rows}".encode()))
    exec(page.split("```python\n")[1].split("```")[0], scope := {})
    assert len(scope["dataset"]) == 50
