import csv
import io
import os
import random
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from wmp_torch.native.files import whole_file
from wmp_torch.tables import formulas
from wmp_torch.tables.write import check_outputs, print_table, write_table

IDS = ["007", "=1+1", "'=1+1", "@al", "-1", "+x", 'say "hi", then', "é", "a\nb"]


def test_a_csv_file_holds_no_formula(tmp_path):
    assert write_table(pd.DataFrame({"node": IDS}), tmp_path / "out.csv") == 4
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        cells = [row["node"] for row in csv.DictReader(file)]
    assert cells == ["007", "'=1+1", "''=1+1", "'@al", "-1", "'+x", 'say "hi", then', "é", "a\nb"]


def test_parquet_and_standard_output_are_exact(tmp_path):
    write_table(pd.DataFrame({"node": IDS}), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["node"].tolist() == IDS
    print_table(pd.DataFrame({"node": IDS}), stream := io.BytesIO())
    assert [row["node"] for row in csv.DictReader(io.StringIO(stream.getvalue().decode()))] == IDS


@pytest.mark.parametrize("name, separator", [("out.csv.gz", ","), ("out.TSV", "\t")])
def test_the_name_chooses_the_format(tmp_path, name, separator):
    frame = pd.DataFrame({"node": ["a", "b"], "p": [0.25, 0.5]})
    write_table(frame, tmp_path / name)
    assert pd.read_csv(tmp_path / name, sep=separator).to_dict() == frame.to_dict()


def test_escaping_can_be_undone():
    rng = random.Random(0)
    text = pa.array(["".join(rng.choices("'=+-@1a", k=rng.randint(0, 4))) for _ in range(2000)])
    assert formulas.unescape(formulas.escape(text)) == text


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, stop):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(stop), whole_file(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise stop
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    with whole_file(tmp_path / "link.csv") as draft:
        draft.write_text("new")
    assert (tmp_path / "private.csv").read_text() == "new"
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "outputs, message",
    [
        (["./in.csv"], "is an input"),
        (["soft.csv"], "is an input"),
        (["hard.csv"], "is an input"),
        (["out.csv", "out.csv"], "another output"),
        (["missing/out.csv"], "does not exist"),
        (["."], "is a folder"),
        (["out.xlsx"], "not written"),
    ],
)
def test_outputs_that_are_refused(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").touch()
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    with pytest.raises(ValueError, match=message):
        check_outputs(map(Path, outputs), [tmp_path / "in.csv"])
