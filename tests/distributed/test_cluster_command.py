"""`torchrun -m wmp_torch classify`, against `classify_table` on the same files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cluster_launch import torchrun

import wmp_torch as wmp

WORKER = Path(__file__).with_name("cluster_command_worker.py")
NAMES = np.array(["spam", "=ham", "éggs"])
GOOD = {
    "numbers": ("edges", "numbers.parquet", {}),
    "weighted": ("weighted.parquet", "labels", {"probabilities": True}),
    "columns": ("weighted.parquet", "labels", {"source": "dst", "target": "src", "depth": 3, "seed": 5}),
    "soft": ("edges", "labels", {"guesses": "soft.parquet"}),
    "hard": ("edges", None, {"guesses": "hard.parquet"}),
    "again": ("edges", "numbers", {}),
}
BAD = {
    "null_id": ("nulls", "labels", r"rank 2: nulls/b.parquet, row 3: an empty cell is not a node id"),
    "negative": ("negative.parquet", "labels", r"rank 2: negative.parquet, row 3: -4 is not a node id"),
    "stray_id": ("stray_id.parquet", "labels", r"the largest id is 2000000000, but the files name at most 908 nodes"),
    "text_ids": ("text_ids.parquet", "labels", r"holds (large_)?string; under torchrun ids are integers"),
    "bad_weight": ("bad_weight.parquet", "labels", r"rank 1: bad_weight.parquet, row 2: -1.0 is not a number"),
    "not_parquet": ("edges.csv", "labels", r"edges.csv: under torchrun tables are Parquet"),
    "missing": ("nowhere", "labels", r"nowhere: no such file or folder"),
    "clash": ("edges", "clash.parquet", r"node 7 has two different labels"),
    "signs": ("edges", "signs.parquet", r"'-1' could be a class or mean 'unknown'"),
    "other_classes": ("edges", "labels", r"the labels' class .* is not among"),
    "two_kinds": ("kinds.parquet", "labels", r"may be two kinds of node"),
    "full_disk": ("edges", "labels", r"rank 1: No space left on device"),
}


def save(folder, name, columns, **options):
    (folder / name).parent.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_parquet(folder / name, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    edge_index, y = wmp.BlockModel.planted(900, 3, 7, 0.7).sample(seed=0)
    edges = pd.DataFrame(edge_index[:, : edge_index.shape[1] // 2].T, columns=["source", "target"])
    # Shards as they come: unequal, one empty, of two integer types, and with a marker file.
    save(folder, "edges/0.parquet", edges[:0])
    save(folder, "edges/1.parquet", edges[:100].astype("int32"))
    save(folder, "edges/2.parquet", edges[100:], row_group_size=700)
    (folder / "edges/_SUCCESS").touch()
    save(
        folder, "weighted.parquet", {"weight": rng.lognormal(size=len(edges)), "src": edges.source, "dst": edges.target}
    )

    # Sorted by class, so that no rank sees every class. Two nodes have no edge.
    truth = pd.DataFrame({"node": np.arange(902), "label": [*y.tolist(), 0, 1]}).sort_values("label")
    shown = (rng.random(902) < 0.1) & (truth.node != 901) | (truth.node == 900)
    named = truth.assign(label=pd.Series(NAMES[truth.label], truth.index).where(shown))
    save(folder, "labels/a.parquet", named[:300].astype({"label": "category"}), index=False)
    save(folder, "labels/b.parquet", named[300:], index=False)
    save(folder, "numbers.parquet", truth.assign(label=(10 * truth.label).where(shown, -1)), index=False)
    scores = np.exp(np.eye(3)[truth.label] + rng.normal(size=(902, 3)))
    save(folder, "soft.parquet", {"node": truth.node.values} | dict(zip(NAMES, scores.T / scores.sum(1), strict=True)))
    save(folder, "hard.parquet", {"node": truth.node.values, "guess": NAMES[scores.argmax(1)]})

    save(folder, "nulls/a.parquet", {"source": [0, 1, 2], "target": [1, 2, 3]})
    save(folder, "nulls/b.parquet", {"source": [0, 1, 2], "target": pd.array([1, 2, None])})
    save(folder, "negative.parquet", {"source": [0, 1, 2], "target": [1, 2, -4]})
    save(folder, "stray_id.parquet", {"source": [0, 1, 2], "target": [1, 2, 2 * 10**9]})
    save(folder, "text_ids.parquet", {"source": ["a", "b", "c"], "target": ["b", "c", "a"]})
    save(folder, "bad_weight.parquet", {"source": [0, 1, 2], "target": [1, 2, 3], "weight": [1, -1.0, 2]})
    save(folder, "clash.parquet", {"node": [7, 8, 7], "label": ["a", "b", "b"]})
    save(folder, "signs.parquet", {"node": [7, 8, 9], "label": [-1, 1, 1]})
    save(folder, "kinds.parquet", {"account_id": [1, 2, 3, 4], "device_id": [3, 3, 9, 9]})
    save(folder, "taken/mine.parquet", {"kept": [1]})
    edges.to_csv(folder / "edges.csv")
    return folder


@pytest.fixture(scope="module")
def ended(folder):
    """Each command's exit status and standard error on ranks 0 and 2."""
    commands = {}
    for name, (edges, labels, options) in GOOD.items():
        flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
        commands[name] = [edges, *([labels] if labels else []), *flags]
    commands |= {name: [edges, labels] for name, (edges, labels, _) in BAD.items()}
    commands |= dict.fromkeys(["taken", "edges/inside", "out.csv"], ["edges", "labels"])
    commands["other_classes"].append("--guesses=clash.parquet")
    commands["silent"] = ["edges", "labels", "--timeout=5"]
    (folder / "commands.json").write_text(json.dumps(commands))
    status, log = torchrun(3, WORKER, folder)
    assert status == 0, log[:8000]
    return [json.loads((folder / f"ended-{rank}.json").read_text()) for rank in (0, 2)]


def assert_same_table(output, edges, labels, **options):
    expected, written = wmp.classify_table(edges, labels, **options).table, pd.read_parquet(output)
    expected = expected.sort_values("node", ignore_index=True)
    assert list(written) == list(expected)
    for name in ("node", "label", "source"):
        assert written[name].dropna().tolist() == expected[name].dropna().tolist()
    numbers = [name for name in expected if name.startswith("p")]
    np.testing.assert_allclose(written[numbers], expected[numbers], atol=1e-4, rtol=0)


def test_torchrun_runs_the_command(folder):
    inputs = (folder / "edges", folder / "labels")
    status, log = torchrun(2, "-m", "wmp_torch", "classify", *inputs, "-o", folder / "out")
    assert status == 0, log
    assert log.count("wrote 2 shards") == 1 and "902 nodes" in log
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["part-00000.parquet", "part-00001.parquet"]
    assert_same_table(folder / "out", whole(folder / "edges"), whole(folder / "labels"))


def whole(path):
    """Shards as one data frame."""
    if path.is_file():
        return path
    return pd.concat([pd.read_parquet(shard) for shard in sorted(path.glob("*.parquet"))], ignore_index=True)


@pytest.mark.parametrize("name", GOOD)
def test_shards_hold_what_one_process_writes(folder, ended, name):
    assert [rank[name][0] for rank in ended] == [0, 0], ended[0][name][1]
    assert ended[1][name][1] == ""
    edges, labels, options = GOOD[name]
    options = {key: folder / value if key == "guesses" else value for key, value in options.items()}
    assert_same_table(folder / name, whole(folder / edges), labels and whole(folder / labels), **options)


@pytest.mark.parametrize("name", BAD)
def test_a_fault_stops_every_rank_and_leaves_nothing(folder, ended, name):
    for status, log in (rank[name] for rank in ended):
        assert status == 1 and re.search(BAD[name][2], log)
    assert not (folder / name).exists() and not list(folder.glob(f".{name}*"))


def test_an_output_never_replaces_or_joins_other_files(folder, ended):
    assert "exists already" in ended[0]["taken"][1]
    assert [path.name for path in (folder / "taken").iterdir()] == ["mine.parquet"]
    assert "lies in the input" in ended[0]["edges/inside"][1]
    assert "name a new folder" in ended[0]["out.csv"][1]


def test_a_silent_rank_ends_the_others_at_the_timeout(folder, ended):
    for status, log in (rank["silent"] for rank in ended):
        assert status == 1 and "lost contact with another rank" in log
    assert not list(folder.glob("*silent*"))


def test_a_killed_rank_ends_the_job_and_leaves_no_output(folder, tmp_path):
    (tmp_path / "commands.json").write_text(json.dumps({"killed": [str(folder / "edges"), str(folder / "labels")]}))
    status, log = torchrun(2, WORKER, tmp_path)
    assert status != 0 and "SIGKILL" in log
    assert not list(tmp_path.glob("*killed*"))
