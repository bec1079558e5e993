"""A table is read whole, or what is left out is counted, or the fault is named."""

import csv
import gzip
import io

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import augforest
import augforest_graph
from augforest.training.tasks import TASKS, task_for
from augforest_graph import MoleculeGIN
from augforest_graph.datasets import text_files
from tests.graph.test_molecules import ODD, RINGS, ROWS, contents, load, table, write
from tests.helpers import REAL_DATA

Chem = pytest.importorskip("rdkit.Chem")

from augforest_graph.datasets.molecules.cell_values import read_numbers  # noqa: E402
from augforest_graph.datasets.molecules.scaffolds import scaffold_of  # noqa: E402
from augforest_graph.datasets.molecules.smiles import parse  # noqa: E402
from augforest_graph.datasets.molecules.table import read_table  # noqa: E402


def columns(separator=",", **cycles):
    """A table of RINGS, where each other column repeats the given cells."""
    rows = [["smiles", *cycles]]
    for row, smiles in enumerate(RINGS):
        rows.append([smiles, *(str(cells[row % len(cells)]) for cells in cycles.values())])
    return "".join(separator.join(row) + "\n" for row in rows)


def labels_of(molecules):
    found = {g.smiles: g.y for g in molecules.train + molecules.val + molecules.test}
    return torch.cat([found[smiles] for smiles in RINGS if smiles in found])


def named(header, names):
    """A table in the order of `header`, with some rows' names typed as given."""
    row = header.replace("smiles", "{0}").replace("active", "{1}").replace("name", "{2}")
    return table(header, row, [(*cells, names.get(n, "x")) for n, cells in enumerate(ROWS)])


LAYOUTS = ["name,smiles,active", "smiles,name,active", "smiles,active,name"]


@pytest.mark.parametrize("header", LAYOUTS)
@pytest.mark.parametrize(
    "names",
    [
        {3: '"Tris buffer'},
        {3: '"Tris buffer', 9: '"2,4-D"'},
        {3: '"Tris buffer', 9: 'plate 5"'},
        {3: '"', 4: '"'},
    ],
)
def test_stray_quotes_are_named_by_the_line_that_opens_them(header, names, tmp_path):
    with pytest.raises(ValueError, match=r"line 5: .*stray quote"):
        load(tmp_path, named(header, names), skip_invalid=True)


@pytest.mark.parametrize("header", LAYOUTS)
def test_stray_quotes_lose_no_rows_that_omit_their_last_cell(header, tmp_path):
    text = named(header, {3: '"Tris buffer', 9: 'plate 5"'}).replace(header, f"{header},note")
    with pytest.raises(ValueError, match=r"line 5: .*stray quote"):
        load(tmp_path, text)


@pytest.mark.parametrize("header", LAYOUTS)
def test_cells_with_quotes_and_line_breaks_lose_no_row(header, tmp_path):
    names = {1: '"two\nlines"', 2: '"N\nC, O\n""so"""', 5: 'plate 5"', 6: "5'-AMP"}
    molecules = load(tmp_path, named(header, names) + "?,?,?\n", skip_invalid=True)
    assert contents(molecules) == contents(load(tmp_path, table()))
    assert molecules.skipped == [25]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text('ae ,;\t"\n', max_size=8), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, names, separator):
    rows = [[name, "CCO", "1"] for name in names]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["n", "smiles", "y"], *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(text.getvalue().encode())
    assert list(read_table(path, None).rows.values()) == [[n.strip(), *rest] for n, *rest in rows]


@pytest.mark.parametrize(
    "text",
    ["c1ccccc1 C(=O)N", "No structure", "CC\tO", "CC\nO", "CC\xa0O", "CC |foo|", "N A", "*", "nan"],
)
def test_only_a_whole_cell_is_a_smiles(text, tmp_path):
    with pytest.raises(ValueError, match=r"line 22: .* is no SMILES"):
        load(tmp_path, table() + f'"{text}",1')
    assert load(tmp_path, table() + f'"{text}",1', skip_invalid=True).skipped == [22]


@pytest.mark.parametrize("header", ["smiles,active (Smith; 2020)", 'smiles,"active; 1 uM"'])
def test_a_name_may_hold_another_separator(header, tmp_path):
    assert contents(load(tmp_path, table(header))) == contents(load(tmp_path, table()))


def test_decimal_commas_and_a_footer_do_not_make_the_comma_the_separator(tmp_path):
    text = table("smiles;IC50, nM", "{};{},5") + "Saved on May 3, 2020\n"
    assert load(tmp_path, text, skip_invalid=True).tasks == ["IC50, nM"]


def test_a_cxsmiles_suffix_is_part_of_the_smiles(tmp_path):
    plain, extended = (table() + f'"C[C@H](N)O{end}",1' for end in ("", " |&1:1,r|"))
    assert contents(load(tmp_path, extended)) == contents(load(tmp_path, plain))


def test_units_and_footers_are_skipped_and_have_no_say_in_the_labels(tmp_path):
    text = table("smiles,active\n,yes/no") + "Mean,0.5\nsmiles,active\nSaved on, May 3, 2020\n"
    molecules = load(tmp_path, text, skip_invalid=True)
    assert contents(molecules) == contents(load(tmp_path, table()))
    assert molecules.skipped == [2, 23, 24, 25]
    assert molecules.reasons[23] == "'Mean' is no SMILES"
    with pytest.raises(ValueError, match=r"line 2: .*skip_invalid"):
        load(tmp_path, text)


@pytest.mark.parametrize("row", ["CC,1", "CC,1,000,"])
def test_a_row_of_another_length_is_refused_where_empty_cells_are_written(row, tmp_path):
    with pytest.raises(ValueError, match=r"line 22 has \d cells for 3 columns"):
        load(tmp_path, columns(a=[0, 1], b=[1, 0, ""]) + row)


@pytest.mark.parametrize(
    "measured",
    [
        range(100, 120),
        [5, 830, 12],
        [">10000", ">10000", ">10000", 40],
        ["12 nM", "3 uM"],
        ['"1,200"', '"15,000"'],
        ["not tested"] * 9 + [7],
        ["yes", "no"],
    ],
)
def test_a_flag_is_not_taken_for_the_label_beside_another_candidate(measured, tmp_path):
    with pytest.raises(ValueError, match=r"among \['IC50_nM', 'in_stock'\] with labels="):
        load(tmp_path, columns(IC50_nM=measured, in_stock=[0, 1]))


def test_words_are_no_zeros_among_measurements_nor_passed_over_as_labels(tmp_path):
    with pytest.raises(ValueError, match="line 3: IC50 is 'inactive'"):
        load(tmp_path, columns(IC50=[5.2, "inactive"]))
    with pytest.raises(ValueError, match=r"among \['Label', 'in_stock'\]"):
        load(tmp_path, columns(Label=["toxic", "safe"], in_stock=[0, 1]))


@pytest.mark.parametrize("name", ["ID", "PUBCHEM_CID", "CompoundID", "No.", "Unnamed: 0", "#"])
def test_identifiers_are_no_labels(name, tmp_path):
    others = {name: range(7, 70, 3), "CAS": ["50-00-0", "64-17-5"], "day": ["01.02.2024"]}
    molecules = load(tmp_path, columns(**others, IC50=range(100, 120)))
    assert labels_of(molecules).tolist() == [[value] for value in range(100, 120)]


@pytest.mark.parametrize(
    ("name", "cells", "task", "kind", "labels"),
    [
        ("toxicity", [0, 1, 2], None, "classes", [0, 1, 2]),
        ("y", ["2.0", "0.0", "1.0"], None, "classes", [2, 0, 1]),
        ("GHS class", [1, 2, 5], None, "classes", [0, 1, 2]),
        ("grade", [3, 1, 2], "classes", "classes", [2, 0, 1]),
        ("rings", [0, 1, 2], "regression", "regression", [0, 1, 2]),
        ("active", [-1, 1, 1], None, "binary", [0, 1, 1]),
        ("IC50", [5, 830, 12], None, "regression", [5, 830, 12]),
    ],
)
def test_a_fit_sees_the_task_that_the_column_means(name, cells, task, kind, labels, tmp_path):
    molecules = load(tmp_path, columns(**{name: cells}), task=task)
    found = labels_of(molecules).view(-1, 1)
    assert found[:3, 0].tolist() == labels
    assert task_for(found, None) == TASKS[kind]((len(molecules.tasks),))


@pytest.mark.parametrize(
    "cycles",
    [{"score": [1, 2, 3, 4]}, {"ring_count": [0, 1, 2]}, {"class": [-1, 0, 1]}, {"y": [1, 2]}],
)
def test_small_whole_numbers_that_may_be_either_are_asked_about(cycles, tmp_path):
    with pytest.raises(ValueError, match="task='classes' or task='regression'"):
        load(tmp_path, columns(**cycles))


def test_the_manuals_recipe_fits_classes(tmp_path):
    data = load(tmp_path, columns(grade=[0, 1, 2]) + "CC,\n")
    assert data.tasks == ["grade=0", "grade=1", "grade=2"]
    assert data.reasons == {22: "its class is unknown"}
    options = {"epochs": 1, "batch_size": 8, "update_interval": 1, "progress": False}
    policy = augforest.fit_gabo(
        lambda: MoleculeGIN(len(data.tasks), 8, 2), data.train * 2, encoder="encoder", **options
    )
    assert policy.model.eval()(data.test[0]).shape == (1, 3)


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ["1,200.5", "1,200", "\N{MINUS SIGN}3"], [1200.5, 1200, -3]),
        (",", ["1.200", "350"], [1.2, 350]),
        (",", ["1,200,000", "1,200"], [1_200_000, 1200]),
        ("\t", ["1,5", "1,200"], [1.5, 1.2]),
        (";", ["1.200", "0,5"], [1200, 0.5]),
        (";", ["1,200", "5,125"], [1.2, 5.125]),
        (";", ["1.200", "5.125"], [1.2, 5.125]),
        (";", ["1\xa0200,5", "12'000", "1,5E-2"], [1200.5, 12000, 0.015]),
    ],
)
def test_a_column_has_one_decimal_mark(separator, cells, values):
    assert read_numbers("y", dict(enumerate(cells)), separator) == values


@pytest.mark.parametrize(
    ("separator", "cell"), [(";", "1.200"), (";", "1,200"), (",", "1,200"), (",", "1e39")]
)
def test_an_unclear_number_is_named(separator, cell):
    with pytest.raises(ValueError, match=f"line 3: y is '{cell}'"):
        read_numbers("y", {2: "350", 3: cell}, separator)


def with_split(folder, **parts):
    write(folder / "table.csv.gz", table())
    for name, text in ({"train": "0\n1\n", "valid": "2\n", "test": "4\n"} | parts).items():
        write(folder / f"split/scaffold/{name}.csv.gz", text)
    return augforest_graph.load_molecules(folder)


def test_rows_that_a_given_split_leaves_out_are_counted(tmp_path):
    assert with_split(tmp_path).skipped == [5, *range(7, 22)]
    (tmp_path / "split/scaffold").rename(tmp_path / "split/random")
    with pytest.raises(ValueError, match=r"train\.csv\.gz is missing"):
        augforest_graph.load_molecules(tmp_path)


def test_a_gzip_of_ten_million_rows_is_refused(tmp_path):
    packed = gzip.compress(b"smiles,y\n") + gzip.compress(b"C,1\n" * 100_000) * 100
    (tmp_path / "many.csv.gz").write_bytes(packed)
    with pytest.raises(ValueError, match="limit of 5,000,000 lines"):
        augforest_graph.load_molecules(tmp_path / "many.csv.gz")


def test_the_other_limits_of_a_file(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"train\.csv\.gz: .*limit of 5,000,000 lines"):
        with_split(tmp_path, train="0\n" * 6_000_000)
    with pytest.raises(ValueError, match="line 22 is past the limit of 1,000,000 characters"):
        load(tmp_path, table() + "," * 2_000_000)
    with pytest.raises(ValueError, match="limit of 100,000,000 cells"):
        load(tmp_path, "smiles" + ",y" * 20_000 + "\nC" * 6000)
    monkeypatch.setattr(text_files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 100 bytes"):
        load(tmp_path, table())


@pytest.mark.parametrize(
    ("smiles", "limit"), [(f"C1{'C' * 1998}C1", "1,000 atoms"), ("C1CC1" * 201, "200 rings")]
)
def test_a_molecule_past_a_limit_is_an_invalid_row(smiles, limit, tmp_path):
    with pytest.raises(ValueError, match=f"line 22: .*limit of {limit}"):
        load(tmp_path, table() + f"{smiles},1")


def assert_rdkits_scaffold(smiles):
    core = Chem.MurckoDecompose(molecule := parse(smiles))
    core.ClearComputedProps()
    core.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(core)
    assert scaffold_of(molecule) == Chem.MolToSmiles(core), smiles


PIECES = ["C", "C(=O)", "C(=CC)", "[C@H](C)", "c1ccc(cc1)", "c1n(C)c(cc1)", "C1(=O)CC1", "/C=C/C"]
PIECES += ["[N+]1(C)CCC(CC1)", "C12CC(C1)(C2)", "C.C", "S(=O)(=O)", "[C@@]1(F)CCO[C@H]1"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(ODD))
def test_scaffolds_are_rdkits(pieces, end):
    assert_rdkits_scaffold("C" + "".join(pieces) + "C." + end)


def test_real_scaffolds_are_rdkits():
    if not (path := REAL_DATA / "moleculenet/BBBP.csv.gz").is_file():
        pytest.skip("set AUGFOREST_DATA to a folder with moleculenet/BBBP.csv.gz")
    for smiles in list(read_table(path, None).cells(3).values())[::3]:
        assert_rdkits_scaffold(smiles)
