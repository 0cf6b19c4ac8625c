import csv
import io
import os
import re
import shutil
import site
import subprocess
import sys
import types
import venv
from pathlib import Path

import pandas as pd
import pytest

from wmp_torch.cli import main

IDS = ["007", "7", "=1+1", "NA", "1e5", "José", "<script>", 'O\'Neil, "Al"', "1234567890123456789", "@al"]
ROOT = Path(__file__).parents[2]


@pytest.fixture
def wmp(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds two cliques of awkward ids, one label in each."""
    monkeypatch.chdir(tmp_path)
    cliques = [(u, v) for half in (IDS[:5], IDS[5:]) for u in half for v in half if u < v]
    pd.DataFrame(cliques, columns=["source", "target"]).to_csv("edges.csv", index=False)
    Path("labels.csv").write_text("node,label\n=1+1,=yes\n@al,no\n")
    return lambda line: (main(line.split()), *capsys.readouterr())


def rows(text):
    return {row["node"]: row for row in csv.DictReader(io.StringIO(text))}


def test_the_table_goes_to_standard_output_and_the_summary_does_not(wmp):
    status, out, err = wmp("classify edges.csv labels.csv")
    assert status == 0
    assert out.splitlines()[0] == "node,label,probability,source,p_=yes,p_no"
    assert {node: row["label"] for node, row in rows(out).items()} == dict(
        zip(IDS, ["=yes"] * 5 + ["no"] * 5, strict=True)
    )
    assert "20 edges" in err
    assert wmp("classify edges.csv labels.csv --quiet") == (0, out, "")


def test_a_csv_of_predictions_holds_no_formula_and_reads_back_as_labels(wmp):
    _, first, _ = wmp("classify edges.csv labels.csv")
    assert wmp("classify edges.csv labels.csv -o out.csv")[:2] == (0, "")
    with open("out.csv", newline="", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]
    wmp("classify edges.csv labels.csv -o out.parquet")
    assert sorted(pd.read_parquet("out.parquet")["node"]) == sorted(IDS)
    Path("piped.csv").write_text(first, "utf-8")
    for predictions in ("out.csv", "out.parquet", "piped.csv"):
        _, again, err = wmp(f"classify edges.csv {predictions}")
        assert again == first
        assert "only rows whose source is 'given' are trusted" in err


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("edges.csv labels.csv -o labels.csv", "labels.csv is an input"),
        ("edges.csv labels.csv --report ./edges.csv", "edges.csv is an input"),
        ("edges.csv nothing.csv -o out.csv", "nothing.csv: no such file"),
        ("edges.csv labels.csv --weight target -o out.csv", "edges.csv"),
        ("edges.csv labels.csv --depth -1 -o out.csv", "depth"),
        ("edges.csv labels.csv --device abacus -o out.csv", "abacus"),
        ("edges.csv labels.csv --device cuda:99 -o out.csv", "cuda"),
        ("edges.csv labels.csv --class-shares no=1", "'=yes'"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(wmp, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = wmp(f"classify {arguments}")
    assert (status, out) == (1, "")
    assert re.fullmatch(f"wmp: error: .*{message}.*\n", err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupt_while_writing_changes_no_file(wmp, monkeypatch):
    def interrupted(table, path, like):
        path.write_text("node,la")
        raise KeyboardInterrupt

    monkeypatch.setattr("wmp_torch.cli.table_job.write_table", interrupted)
    Path("out.csv").write_text("old")
    assert wmp("classify edges.csv labels.csv -o out.csv --report report.html")[0] == 130
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["edges.csv", "labels.csv", "out.csv"]


def test_class_shares_with_awkward_names(wmp):
    Path("labels.csv").write_text('node,label\n7,"a,b"\n@al,c=d\nalone,\n')
    _, out, _ = wmp("classify edges.csv labels.csv --class-shares a,b=0.8,c=d=.2")
    assert float(rows(out)["alone"]["p_a,b"]) == pytest.approx(0.8)
    assert (rows(out)["alone"]["label"], rows(out)["alone"]["source"]) == ("", "none")


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet"])
def test_generated_files_classify(wmp, suffix):
    files = f"e.{suffix} y.{suffix}"
    assert wmp(f"generate {files} --truth all.csv --nodes 2000 --classes 2 --degree 5 --theta -0.8 --shown 0.1")[0] == 0
    assert wmp(f"classify {files} -o out.csv")[0] == 0
    both = pd.read_csv("out.csv").merge(pd.read_csv("all.csv"), on="node")
    assert (len(both), (both["source"] == "given").sum()) == (2000, 200)
    assert (both["label_x"] == both["label_y"]).mean() > 0.9


def test_demo(wmp):
    status, out, _ = wmp("demo --nodes 4000 --theta 0.7 --shown 0.05")
    assert status == 0
    assert float(re.search(r"hidden nodes: ([\d.]+)%", out)[1]) > 90


def test_under_torchrun_the_arguments_go_to_the_distributed_command(wmp, monkeypatch):
    seen = []
    monkeypatch.setitem(sys.modules, "wmp_torch.cli.cluster.command", types.SimpleNamespace(run=seen.append))
    for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"):
        monkeypatch.setenv(name, "1")
    assert wmp("classify shards labels.csv --timeout 5") == (0, "", "")
    assert (seen[0].edges, seen[0].timeout) == (Path("shards"), 5)


def imported_by(*arguments):
    run = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


def test_help_imports_no_library():
    assert not imported_by("-m", "wmp_torch", "--help") & {"torch", "numpy", "pandas", "pyarrow"}


def test_classify_imports_no_file_library():
    assert not imported_by("-c", "from wmp_torch import classify") & {"pandas", "pyarrow", "igraph"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_installed_from_git_as_a_wheel_it_needs_nowhere_to_write(wmp, tmp_path):
    pytest.importorskip("setuptools", minversion="70.1")
    pytest.importorskip("pip")
    shutil.copytree(ROOT / "wmp_torch", "source/wmp_torch", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    venv.create("env")
    packages = next(Path("env").glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip, git = "env/bin/python -m pip -q", "git -C source -c user.name=test -c user.email=test@localhost"
    for line in (
        f"{git} init -q && {git} add . && {git} commit -qm test",
        f"{pip} wheel --no-index --no-deps --no-build-isolation git+file://{tmp_path}/source",
        f"{pip} install --no-index --no-deps --ignore-installed wmp_torch-*.whl",
    ):
        subprocess.run(line, shell=True, check=True)
    shutil.rmtree("source")
    installed = sorted(packages.rglob("*"))
    # Not even root can make a folder in a file.
    nowhere = {name: value for name, value in os.environ.items() if "CACHE" not in name} | {"HOME": os.devnull}
    subprocess.run(
        "env/bin/wmp classify edges.csv labels.csv -o out.csv --report=out.html", shell=True, check=True, env=nowhere
    )
    assert len(pd.read_csv("out.csv")) == len(IDS) and ".heat" in Path("out.html").read_text("utf-8")
    assert sorted(packages.rglob("*")) == installed
