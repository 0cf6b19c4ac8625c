"""Compiled kernels are kept outside the package, are never stale, and cost only time when they cannot be kept."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wmp_torch
from wmp_torch.native import cache
from wmp_torch.native.jit import kernel

STEP = """
import torch
from wmp_torch import Graph
from wmp_torch.engine.plain import diffuse
print(float(diffuse(Graph([[0], [1]]), torch.ones(2, 2), torch.ones(2), 0)[0, 0]))
"""


def doubled(values):
    return 2 * values


def compile_afresh():
    """Whether a new dispatcher, as in a new process, found its code on disk."""
    function = kernel()(doubled)
    assert function(np.arange(3)).tolist() == [0, 2, 4]
    return bool(function.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "wmp_torch"


def test_an_upgrade_of_a_shared_formula_takes_effect_and_the_package_is_never_written_to(tmp_path):
    package = tmp_path / "wmp_torch"
    shutil.copytree(Path(wmp_torch.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "home")

    def run():
        return float(subprocess.check_output([sys.executable, "-B", "-c", STEP], cwd=tmp_path, env=environment))

    files = sorted(package.rglob("*"))
    assert run() == 1
    formulas = package / "engine" / "arithmetic.py"
    formulas.write_text(
        formulas.read_text("utf-8").replace("return gain * cavity", "return 3 * gain * cavity"), "utf-8"
    )
    assert run() == 3
    assert sorted(package.rglob("*")) == files and any((tmp_path / "home" / "wmp_torch").iterdir())


def test_each_cpu_has_its_own_files(folder, monkeypatch):
    assert [compile_afresh(), compile_afresh()] == [False, True]
    with monkeypatch.context() as patch:
        codegen = type(kernel()(doubled).targetctx.codegen())
        patch.setattr(codegen, "magic_tuple", lambda self: ("x86_64", "another CPU", ""))
        assert [compile_afresh(), compile_afresh()] == [False, True]
    assert compile_afresh() and len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-99], lambda data: data[:99] + data[:98:-1]])
def test_a_damaged_file_is_compiled_again_and_mended(folder, damage):
    compile_afresh()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compile_afresh(), compile_afresh()] == [False, True]


def test_a_folder_that_cannot_be_made_costs_a_compilation(folder):
    folder.parent.write_text("a file is in the way, even of root")
    assert [compile_afresh(), compile_afresh()] == [False, False]


def test_a_user_without_a_home_compiles_afresh(monkeypatch):
    def homeless():
        raise RuntimeError("Could not determine home directory.")

    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(cache.Path, "home", homeless)
    assert not compile_afresh()


def test_a_full_disk_leaves_nothing_behind(folder):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert not compile_afresh()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())
