import tempfile
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset

from augforest import read_dataset
from augforest_graph.datasets import tu, tu_files
from augforest_graph.datasets.tu import read_tu
from tests.helpers import REAL_DATA

PAIRS = {"A": "1, 2\n2, 1\n3, 4\n", "graph_indicator": "1\n1\n2\n2\n", "graph_labels": "-1\n1\n"}


def write(folder, **parts):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for part, text in (PAIRS | parts).items():
        if text is not None:
            Path(folder, f"TOY_{part}.txt").write_bytes(text.encode())
    return Path(folder)


def zipped(path, method=zipfile.ZIP_DEFLATED, **parts):
    with zipfile.ZipFile(path, "w", method) as archive:
        for part, text in (PAIRS | parts).items():
            archive.writestr(f"TOY/TOY_{part}.txt", text)
        archive.writestr("__MACOSX/TOY/._TOY_A.txt", "")
    return path


def lines(rows):
    return "".join(", ".join(map(str, row)) + "\n" for row in rows)


def assert_same(graphs, reference):
    torch.testing.assert_close(
        [graph.to_dict() for graph in graphs], [graph.to_dict() for graph in reference]
    )


@pytest.mark.parametrize("name", ["MUTAG", "ENZYMES", "Letter-high"])
def test_real_sets_are_read_as_pyg_reads_them(name, tmp_path):
    if not (path := REAL_DATA / f"tu/{name}.zip").exists():
        pytest.skip("needs the real data")
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / name)
    (tmp_path / name / name).rename(tmp_path / name / "raw")
    for graphs, attributes in ((read_dataset(path).train, True), (read_tu(path), name[0] == "L")):
        reference = TUDataset(tmp_path, name, use_node_attr=attributes)
        assert len(graphs) == len(reference)
        assert_same(graphs[::10], reference[::10])


@given(st.data())
def test_every_node_and_edge_reaches_its_graph_in_any_order(data):
    owners = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=9))
    nodes = range(1, len(owners) + 1)
    possible = [(a, b) for a in nodes for b in nodes if owners[a - 1] == owners[b - 1]]
    edges = data.draw(st.lists(st.sampled_from(possible), max_size=12))
    with tempfile.TemporaryDirectory() as folder:
        write(
            folder,
            A=lines(edges),
            edge_attributes=lines(edges),
            graph_indicator=lines(zip(owners)),
            node_attributes=lines(zip(nodes)),
            graph_labels=None,
            graph_attributes=lines(zip(range(1, max(owners) + 1))),
        )
        found = read_dataset(folder)
    assert [int(graph.y) for graph in found.train] == sorted(set(owners))
    assert set(found.skipped) == {f"graph {n}" for n in range(1, max(owners)) if n not in owners}
    for graph in found.train:
        own = [node for node in nodes if owners[node - 1] == graph.y]
        assert graph.x[:, 0].tolist() == own
        expected = sorted([a, b] for a, b in set(edges) if a != b and a in own)
        assert graph.x[:, 0][graph.edge_index].T.tolist() == graph.edge_attr.tolist() == expected


def test_attributes_come_before_labels_and_read_tu_takes_labels_alone(tmp_path):
    node_parts = {"node_attributes": "0.5\n1.5\n2\n3\n", "node_labels": "1\n2\n2\n1\n"}
    write(tmp_path, **node_parts, edge_attributes="7\n8\n9\n", edge_labels="0\n0\n1\n")
    graph = read_dataset(tmp_path).train[0]
    assert graph.x.tolist() == [[0.5, 1, 0], [1.5, 0, 1]]
    assert graph.edge_attr.tolist() == [[7, 1, 0], [8, 1, 0]]
    assert read_tu(tmp_path)[0].x.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("edges", ["1, 2\n", ""])
def test_graphs_without_edges_are_kept(edges, tmp_path):
    data = read_dataset(write(tmp_path, A=edges, graph_labels="5\n7\n"))
    assert [(graph.num_nodes, int(graph.y)) for graph in data.train] == [(2, 0), (2, 1)]
    assert data.classes == ["5", "7"]
    assert data.make_model()(Batch.from_data_list(data.train)).shape == (2, 2)


def test_one_graph_and_a_set_without_labels(tmp_path):
    (graph,) = read_tu(write(tmp_path, graph_indicator="1\n" * 4, graph_labels=None))
    assert (graph.num_nodes, graph.num_edges, graph.y) == (4, 3, None)
    with pytest.raises(ValueError, match=r"TOY_graph_labels\.txt in .* is missing"):
        read_dataset(tmp_path)


def test_the_summary_counts_what_was_left_out(tmp_path):
    write(tmp_path, A="1, 1\n1, 2\n1, 2\n1, 2\n", graph_attributes="0.5, 1\n2, nan\n", notes="")
    data = read_dataset(tmp_path)
    assert "dropped 1 self-loops; dropped 2 repeated edges; skipped 2" in data.summary
    assert set(data.skipped) == {"TOY_graph_labels.txt", "TOY_notes.txt"}
    assert data.train[0].y.tolist() == [[0.5, 1]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: "\ufeff" + text + "\n \n",
        lambda text: text.replace("\n", ".0e+00 \n").replace(", ", ","),
    ],
)
def test_files_as_other_programs_save_them(edit, tmp_path):
    edited = write(tmp_path / "edited", **{part: edit(text) for part, text in PAIRS.items()})
    assert_same(read_tu(edited), read_tu(write(tmp_path / "clean")))


@pytest.mark.parametrize("place", ["raw", "TOY/raw", "TOY"])
def test_folders_and_zips_give_the_same_graphs(place, tmp_path):
    write(tmp_path / "root" / place)
    archive = zipped(tmp_path / "toy.zip", zipfile.ZIP_LZMA)
    assert_same(read_tu(tmp_path / "root"), read_tu(archive))


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("A", "1, 2\n2, 3\n", "the edge 2, 3, which joins two graphs"),
        ("A", "1, 9\n", "names node 9"),
        ("A", "0, 1\n", "names node 0"),
        ("A", "1, 2\n\n2\n3, 4\n", "at line 3"),
        ("A", "from, to\n1, 2\n", "at line 1"),
        ("A", "1, 2, 1\n", "two nodes on each line"),
        ("graph_indicator", "", "one graph id for each node"),
        ("graph_indicator", None, "has no"),
        ("graph_labels", "0\n", "1 lines for 2 graphs"),
        ("graph_labels", "0\n1\n0\n", "3 lines for 2 graphs"),
        ("graph_labels", "0.5\n1\n", "for regression, rename it"),
        ("node_labels", "0\n1\n", "2 lines for 4 nodes"),
        ("node_attributes", "0\n1\nnan\n1\n", "nan in row 3"),
        ("edge_attributes", "0\n1\n", "2 lines for 3 edges"),
    ],
)
def test_a_faulty_file_is_named(part, text, message, tmp_path):
    with pytest.raises(ValueError, match=message) as caught:
        read_dataset(write(tmp_path, **{part: text}))
    assert f"TOY_{part}.txt" in str(caught.value)


def test_a_zip_that_is_damaged_anywhere_is_named(tmp_path):
    whole = zipped(path := tmp_path / "toy.zip").read_bytes()
    start = whole.index(b"TOY_A.txt") + len("TOY_A.txt")
    for damaged in (whole[:-30], whole[:start] + b"\xff\xff" + whole[start + 2 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"toy\.zip .*get a new copy"):
            read_dataset(path)


def test_the_width_of_x_follows_the_number_of_labels_and_not_their_values(tmp_path):
    write(tmp_path, node_labels="0\n400000\n7\n0\n")
    assert read_tu(tmp_path)[0].x.tolist() == [[1, 0, 0], [0, 0, 1]]
    many = {"graph_indicator": "1\n1\n" + "2\n" * 998, "node_labels": lines(zip(range(1000)))}
    data = read_dataset(write(tmp_path, **many))
    assert data.train[1].x.tolist() == [[label] for label in range(2, 1000)]
    assert data.make_model()(Batch.from_data_list(data.train)).shape == (2, 2)
    with pytest.raises(ValueError, match="1,000 labels for 1,000 nodes"):
        read_dataset(write(tmp_path, **many, node_attributes="1\n" * 1000))


def test_sets_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="over 200 times its size"):
        read_dataset(zipped(tmp_path / "bomb.zip", A="1, 2\n" * 10**6))
    with pytest.raises(ValueError, match="bzip2; unpack it"):
        read_dataset(zipped(tmp_path / "bzip2.zip", zipfile.ZIP_BZIP2))
    monkeypatch.setattr(tu, "MOST_GRAPHS", 1)
    with pytest.raises(ValueError, match="2 graphs, and the limit is 1;"):
        read_dataset(write(tmp_path / "toy"))
    monkeypatch.setattr(tu_files, "MOST_BYTES", 20)
    with pytest.raises(ValueError, match="28 bytes of text, and the limit is 20;"):
        read_dataset(tmp_path / "toy")
