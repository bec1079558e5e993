import gzip
import importlib
import sys

import pytest
import torch
from torch_geometric.data import Batch

import augforest
import augforest_graph
from augforest_graph import MoleculeGIN
from augforest_graph.presets import graphcl
from tests.helpers import REAL_DATA

pytest.importorskip("rdkit")

ODD = ["F/C=C/C=C\\F", "C[C@H](N)C(=O)O", "C[C@@H](O)c1ccncc1", "[Na+].[Cl-]", "C#[N+][CH2]", "*C"]
ODD += ["FS(F)(F)(F)(F)F", "N->[Pt](Cl)Cl", "[2H]O[H]", "F[Pt@SP1](Cl)(Br)I", "[Fe+6]"]
RINGS = [f"C1{'C' * size}1{tail}" for size in range(2, 12) for tail in ("O", "N")]
ROWS = [(smiles, number % 2) for number, smiles in enumerate(RINGS)]


def load(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return augforest_graph.load_molecules(tmp_path / "table.csv", **options)


def table(header="smiles,active", row="{},{}", rows=ROWS, end="\n"):
    return end.join([header, *(row.format(*cells) for cells in rows)]) + end


def contents(molecules):
    parts = molecules.train, molecules.val, molecules.test
    return [[(graph.x.tolist(), graph.y.tolist()) for graph in part] for part in parts]


@pytest.fixture
def ogb(monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # or ogb asks PyPI for its latest version
    pytest.importorskip("ogb")
    return lambda name: importlib.import_module(f"ogb.{name}")


def test_the_features_are_those_of_ogb(ogb, tmp_path):
    molecules = load(tmp_path, table(rows=ROWS + [(smiles, 0) for smiles in ODD]))
    graphs = molecules.train + molecules.val + molecules.test
    assert len(graphs) == len(ROWS) + len(ODD)
    for graph in graphs:
        expected = ogb("utils.mol").smiles2graph(graph.smiles)
        assert graph.x.tolist() == expected["node_feat"].tolist(), graph.smiles
        assert graph.edge_index.tolist() == expected["edge_index"].tolist()
        assert graph.edge_attr.tolist() == expected["edge_feat"].tolist()


def test_a_scaffold_is_in_one_part(tmp_path):
    molecules = load(tmp_path, table())
    parts = molecules.train, molecules.val, molecules.test
    assert [sorted(g.num_nodes for g in part) for part in parts[1:]] == [[5, 5], [4, 4]]
    assert (len(molecules.train), molecules.tasks) == (16, ["active"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (table(end="\r\n"), "utf-8-sig"),
        (table(end="\r"), "utf-8"),
        ("Assay 7 with SMILES,\nby,plate\n\n" + table(), "utf-8"),
        (table("sep=;\nSMILES;Aktiv, ja;Name", "{};{},0;Säure"), "cp1252"),
        (table("canonical_smiles\tactive", '"{}"\t{}'), "utf-8"),
        (table(" Smiles , active ,,", " {} , {}.0,,") + "\n,,,\n", "utf-8"),
        (
            table(",name,mol,y", '{2},"a, b",{0},{1}', [(*r, n) for n, r in enumerate(ROWS)]),
            "utf-8",
        ),
        (table(rows=[(smiles, ["FALSE", "True"][y]) for smiles, y in ROWS]), "utf-8"),
    ],
)
def test_a_table_as_chemists_save_it_equals_a_clean_one(text, encoding, tmp_path):
    assert contents(load(tmp_path, text, encoding)) == contents(load(tmp_path, table()))


def test_unknown_labels_are_nan_and_a_measurement_is_found(tmp_path):
    graph = load(tmp_path, table("smiles,a,b", "{0},{1},{1}") + "C1CC1,,NA\nC1CC1F,1\n").train[-1]
    assert graph.y.nan_to_num(-1).tolist() == [[1, -1]]
    assert load(tmp_path, table("smiles,logP", "{},{}.5")).tasks == ["logP"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table() + "C1CC,1", "line 22: 'C1CC' is no SMILES.*skip_invalid"),
        (table() + ",1", "line 22: '' is no SMILES"),
        (table() + "C" * 5001 + ",1", "up to 5,000"),
        (table() + "CC,l", "line 22: active is 'l'"),
        (table() + "CC,1,5", "line 22 has 3 cells"),
        (table("smiles,a,pIC50", "{0},{1},{1}.5"), r"among \['a', 'pIC50'\] with labels="),
        (table("smiles,a,a", "{0},{1},{1}"), "two columns"),
        (table("isomeric smiles,canonical smiles,y", "{0},{0},{1}"), "choose one with smiles="),
        (table("CC,1"), "add a first line"),
        (table(rows=[("CC", 0), ("CO", 1)]), "more scaffolds"),
        ("", "no molecules"),
    ],
)
def test_a_faulty_table_names_the_cause_and_the_cure(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        load(tmp_path, text)


def test_utf_16_is_refused_with_the_cure(tmp_path):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        load(tmp_path, table(), "utf-16")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


def test_rows_that_fail_do_not_shift_a_given_split(tmp_path):
    rows = [("C(C)(C)(C)(C)C", 0), ("not one", 1), ("c1cccc1", 1), *ROWS[:2]]
    write(tmp_path / "mapping/mol.csv.gz", table(rows=rows))
    for name, text in {"train": "0\n1\n2\n", "valid": "4\n", "test": "3\n"}.items():
        write(tmp_path / f"split/scaffold/{name}.csv.gz", text)
    molecules = augforest_graph.load_molecules(tmp_path, skip_invalid=True)
    assert [graph.num_nodes for graph in molecules.train] == [6, 5]
    assert [molecules.val[0].smiles, molecules.test[0].smiles] == [RINGS[1], RINGS[0]]
    assert molecules.skipped == [3]


@pytest.mark.filterwarnings("ignore")
def test_ogbs_own_data_set_equals_its_table(ogb, tmp_path, monkeypatch):
    root, raw = tmp_path / "ogbg_toy", [ogb("utils.mol").smiles2graph(smiles) for smiles in RINGS]
    files = {
        "raw/edge": [edge for g in raw for edge in g["edge_index"].T[::2]],
        "raw/edge-feat": [row for g in raw for row in g["edge_feat"][::2]],
        "raw/node-feat": [row for g in raw for row in g["node_feat"]],
        "raw/num-node-list": [[g["num_nodes"]] for g in raw],
        "raw/num-edge-list": [[len(g["edge_feat"]) // 2] for g in raw],
        "raw/graph-label": [[y] for _, y in ROWS],
        "mapping/mol": [("smiles", "y"), *ROWS],
        "split/scaffold/train": [[row] for row in range(14)],
        "split/scaffold/valid": [[14], [15], [16]],
        "split/scaffold/test": [[17], [18], [19]],
    }
    for name, rows in files.items():
        write(root / f"{name}.csv.gz", "".join(",".join(map(str, row)) + "\n" for row in rows))
    (root / "RELEASE_v1.txt").touch()
    facts = {"dir_path": str(root), "version": 1, "download_name": "toy", "split": "scaffold"}
    facts |= {"num tasks": 1, "num classes": 2, "task type": "binary classification"}
    facts |= {"eval metric": "rocauc", "binary": "False"}
    facts |= dict.fromkeys(["add_inverse_edge", "has_node_attr", "has_edge_attr"], "True")
    facts |= dict.fromkeys(["additional node files", "additional edge files"], "None")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # for the file that ogb writes here
    dataset = ogb("graphproppred").PygGraphPropPredDataset("ogbg-toy", meta_dict=facts)
    molecules = augforest_graph.load_molecules(dataset)
    assert contents(molecules) == contents(augforest_graph.load_molecules(root))
    assert molecules.test[0].smiles == RINGS[17]
    for rearranged in (dataset.shuffle(), dataset[:10]):  # Its SMILES and split would not follow.
        with pytest.raises(ValueError, match="neither sliced nor shuffled"):
            augforest_graph.load_molecules(rearranged)


def test_real_tables_keep_every_row():
    folder = REAL_DATA / "moleculenet"
    if not folder.is_dir():
        pytest.skip("set AUGFOREST_DATA to a folder with moleculenet/BBBP.csv.gz")
    molecules = augforest_graph.load_molecules(folder / "BBBP.csv.gz")
    assert [len(part) for part in contents(molecules)] == [1640, 205, 205]
    assert molecules.tasks == ["p_np"]


def test_the_model_is_ogbs_in_size_and_reads_no_other_graph(tmp_path):
    # OGB's leaderboard gives 3,336,306 at width 300. Ours has no bias before a batch norm.
    assert sum(p.numel() for p in MoleculeGIN(1, 300).parameters()) == 3_336_306 + 300 - 9 * 900
    graphs, model = load(tmp_path, table()).train, MoleculeGIN(2, 8, 3).eval()
    alone = torch.cat([model(graph) for graph in graphs])
    torch.testing.assert_close(model(Batch.from_data_list(graphs)), alone)


def test_molecules_go_through_trees_and_gabo(tmp_path):
    graphs = load(tmp_path, table(rows=ROWS * 3)).train
    assert graphcl()(Batch.from_data_list(graphs))[3].smiles == graphcl()(graphs[3]).smiles
    options = {"epochs": 2, "batch_size": 8, "update_interval": 2, "progress": False}
    options |= {"encoder": "encoder", "pseudo_split": "scaffold", "pseudo_share": 0.3}
    policy = augforest.fit_gabo(lambda: MoleculeGIN(1, 8, 2), graphs, **options)
    model = policy.attach(MoleculeGIN(1, 8, 3))
    assert torch.equal(model.encoder.table.weight, policy.model.encoder.table.weight.cpu())
