"""The Triton step without a GPU: run by the interpreter, and compiled for sm_90."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from plain_cases import PLAIN_CASES, assert_matches_formula, run_plain
from step_cases import CASES, assert_matches_portable, recursion_for

from wmp_torch.engine import backends

triton = pytest.importorskip("triton")


def use_triton(patch):
    from wmp_torch.engine.backends import cuda, portable

    for module in (backends, backends.choice):
        patch.setattr(module, "choose", lambda backend, device: portable if backend == "scatter" else cuda)
    return cuda.launches


def test_interpreted_kernels_match_the_portable_step():
    # Triton reads the variable when it is imported.
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, Path(__file__)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("matches") == len(CASES) + len(PLAIN_CASES)


def compile_for_sm90(kernel, grid, *args, num_warps=4, **constants):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    pointers = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int32: "*i32", torch.int64: "*i64"}
    pointers |= {torch.bool: "*i1", torch.uint8: "*u8", float: "fp32"}
    values = dict(zip(kernel.arg_names, args, strict=False))
    constants |= {name: None for name, value in values.items() if value is None}
    signature = {
        name: "constexpr"
        if name in constants
        else pointers.get(getattr(values[name], "dtype", type(values[name])), "i32")
        for name in kernel.arg_names
    }
    source = ASTSource(kernel, signature, constants)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": num_warps})


@pytest.mark.parametrize("case", [CASES[0], CASES[2], CASES[5]], ids=str)
def test_kernels_compile_for_sm90(case, monkeypatch):
    compiled = []
    cuda = use_triton(monkeypatch)
    monkeypatch.setattr(cuda, "launch", lambda *args, **named: compiled.append(compile_for_sm90(*args, **named)))
    recursion_for(case).run(4)
    assert {kernel.name for kernel in compiled} >= {"pull", "join_hubs", "tally", "settle"}
    assert all(kernel.asm["cubin"] for kernel in compiled)


@pytest.mark.parametrize("case", [PLAIN_CASES[1], PLAIN_CASES[2], PLAIN_CASES[5]], ids=str)
def test_the_plain_step_compiles_for_sm90(case, monkeypatch):
    compiled = []
    cuda = use_triton(monkeypatch)
    monkeypatch.setattr(cuda, "launch", lambda *args, **named: compiled.append(compile_for_sm90(*args, **named)))
    run_plain(case)
    assert {kernel.name for kernel in compiled} == {"pull", "join_hubs", "damp"}
    assert all(kernel.asm["cubin"] for kernel in compiled)


if __name__ == "__main__":
    use_triton(pytest.MonkeyPatch())
    for each in CASES:
        assert_matches_portable(each, depth=4 if each.classes > 8 else 5)
        print(each, "matches")
    for each in PLAIN_CASES:
        assert_matches_formula(each)
        print(each, "matches")
