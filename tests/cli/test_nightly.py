"""From `wmp classify --save-fit` to `wmp apply` on another day's files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wmp_torch as wmp
from wmp_torch.cli import main

FIT = "edges.csv labels.csv --features nodes.csv --edge-type how --probabilities"


def write_day(folder, seed):
    """Card payments join accounts of one class, and cash is noise."""
    edges, y = wmp.BlockModel.planted(450, 3, 6, 0.7).sample(seed=seed)
    rng = np.random.default_rng(seed)
    ids = np.array([f"{seed}-a{node:03}" for node in range(450)])
    ends = np.hstack([edges, rng.integers(450, size=(2, 600))])
    how = np.where(np.arange(ends.shape[1]) < edges.shape[1], "card", "cash")
    pd.DataFrame({"from": ids[ends[0]], "to": ids[ends[1]], "how": how}).to_csv(folder / "edges.csv", index=False)
    truth = pd.Series(np.array(["=bad", "good", "shop"])[y], pd.Index(ids, name="node"), name="label")
    truth[::2].to_csv(folder / "labels.csv")
    zone = np.where(rng.random(450) < 0.5, y, rng.integers(3, size=450))
    nodes = {"node": ids, "age": rng.normal(y, 1).round(2), "zone": np.array(["1", "2", "north"])[zone]}
    pd.DataFrame(nodes).to_csv(folder / "nodes.csv", index=False)
    return truth


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_day(folder, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        extras = "--category-columns zone --coverage 0.9 --novelty --save-fit model.wmp -o out.csv"
        assert main(f"classify {FIT} {extras}".split()) == 0
    return folder


@pytest.fixture
def apply(first_day, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(["apply", str(first_day / "model.wmp"), *line.split()])
        return status, capsys.readouterr().err

    return run


def test_the_same_files_give_the_same_table(first_day, apply):
    write_day(Path(), 0)
    assert apply(f"{FIT} --coverage 0.9 --novelty -o out.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(first_day / "out.csv"), atol=1e-5)


def test_a_night_without_labels(apply):
    truth = write_day(Path(), 1)
    edges = pd.read_csv("edges.csv")
    edges.sample(frac=1, random_state=0).to_csv("edges.csv", index=False)
    pd.read_csv("nodes.csv")[["zone", "node", "age"]].assign(note="n").to_csv("nodes.csv", index=False)
    line = "edges.csv --features nodes.csv --edge-type how --coverage 0.9 --novelty --report r.html -o out.parquet"
    status, log = apply(line)
    assert status == 0 and "hold one class" in log
    table = pd.read_parquet("out.parquet").set_index("node")
    assert np.mean(table["label"] == truth[table.index]) > 0.75
    sets = table["set"].str.split(" | ", regex=False)
    assert np.mean([truth[node] in names for node, names in sets.items()]) > 0.85
    assert (table["set_size"] == sets.map(len) * (table["set"] != "")).all()


def test_one_type_of_edge_and_codes_that_look_like_numbers(apply):
    truth = write_day(Path(), 1)
    pd.read_csv("edges.csv").query("how == 'card'").to_csv("edges.csv", index=False)
    pd.read_csv("nodes.csv").replace({"north": ""}).to_csv("nodes.csv", index=False)
    assert apply(f"{FIT} -o out.parquet")[0] == 0
    table = pd.read_parquet("out.parquet").set_index("node").query("source == 'inferred'")
    assert np.mean(table["label"] == truth[table.index]) > 0.85


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("labels.csv", "shop", "store", "the fit has no class 'store'"),
        ("edges.csv", "cash", "wire", "the fit knows no edge of type 'wire'"),
        ("nodes.csv", "age", "years", "lack the fit's column 'age'"),
    ],
)
def test_a_mismatch_is_one_line_and_writes_nothing(apply, name, old, new, message):
    write_day(Path(), 1)
    Path(name).write_text(Path(name).read_text().replace(old, new))
    status, log = apply(f"{FIT} -o out.csv")
    assert status == 1 and message in log and not Path("out.csv").exists()


def test_the_fit_is_not_overwritten(first_day, apply):
    status, log = apply(f"edges.csv -o {first_day / 'model.wmp'}")
    assert status == 1 and "is an input too" in log


def test_the_audit_and_predictions_with_sets_as_labels(first_day, tmp_path):
    edges = str(first_day / "edges.csv")
    predictions = str(first_day / "out.csv")
    audit = str(tmp_path / "audit.csv")
    assert main(["classify", edges, predictions, "--audit", audit, "-o", str(tmp_path / "out.csv")]) == 0
    table = pd.read_csv(audit)
    assert table.columns.tolist() == ["node", "label", "probability", "likeliest"] and len(table) == 225
    assert set(table["label"]) == {"'=bad", "good", "shop"}
