"""Excel workbooks, for the path a-b-c-d."""

import zipfile

import openpyxl
import pandas as pd
import pytest

from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options

EDGES = [("a", "b"), ("b", "c"), ("c", "d")]
LABELS = [("id", "label"), ("a", "red"), ("b", "red"), ("d", "blue")]
EXPECTED = dict(LABELS[1:])


def labels_in(path, edges=EDGES):
    job = read_named(edges, path, None, None, Options())
    return {node: job.classes[label] for node, label in zip(job.nodes, job.labels, strict=True) if label >= 0}


@pytest.fixture
def book(tmp_path):
    def write(sheets, hidden=(), name="book.xlsx"):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return write


def test_the_sheet_that_holds_the_graph_s_ids_is_read(book):
    notes = {"Read me": [["Made in March."]]}
    edges = book(notes | {"Links": [("buyer", "seller"), *EDGES]}, name="e.xlsx")
    assert labels_in(book(notes | {"People": LABELS})) == EXPECTED
    job = read_named(edges, book(notes | {"People": LABELS}), None, None, Options(edge_header=True))
    assert job.edge_index.tolist() == [[0, 1, 2], [1, 2, 3]]


def test_a_hidden_sheet_is_passed_over(book):
    assert labels_in(book({"Old": [LABELS[0], ("a", "blue"), ("d", "red")], "New": LABELS}, hidden=["Old"])) == EXPECTED


def test_two_sheets_that_both_fit_are_asked_about(book):
    with pytest.raises(ValueError, match="book.xlsx.*'Old', 'New'; name one 'labels'"):
        labels_in(book({"Old": LABELS, "New": LABELS}))


def test_one_workbook_may_hold_every_table(book):
    path = book({"Edges": [("from", "to"), *EDGES], "People": LABELS})
    assert labels_in(path, path) == EXPECTED


def test_a_merged_cell_stands_in_each_of_its_rows(tmp_path):
    frame = pd.DataFrame(LABELS[1:], columns=LABELS[0]).set_index(["label", "id"]).assign(note="ok")
    frame.to_excel(tmp_path / "y.xlsx")
    assert len(openpyxl.load_workbook(tmp_path / "y.xlsx").active.merged_cells.ranges) == 1
    assert labels_in(tmp_path / "y.xlsx") == EXPECTED


def with_stored_value(path, cell):
    """openpyxl writes a formula without its value, so a spreadsheet's work is done here."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(saved := path.with_name("saved.xlsx"), "w") as new:
        for name in old.namelist():
            head, formula, tail = old.read(name).partition(b'<c r="B5">')
            new.writestr(name, head + cell + tail.partition(b"</c>")[2] if formula else head)
    return saved


def test_a_formula_counts_by_its_stored_value(book):
    path = book({"People": [*LABELS, ("c", "=B2")]})
    assert labels_in(with_stored_value(path, b'<c r="B5" t="str"><f>B2</f><v>red</v></c>')) == EXPECTED | {"c": "red"}
    assert labels_in(with_stored_value(path, b'<c r="B5" t="str"><f>B2</f><v></v></c>')) == EXPECTED
    for uncalculated in (path, with_stored_value(path, b'<c r="B5"><f>B2</f><v>0</v></c>')):
        with pytest.raises(ValueError, match="xlsx.*'B5' holds a formula that was never calculated"):
            labels_in(uncalculated)
