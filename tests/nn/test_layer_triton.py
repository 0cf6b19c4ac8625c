"""The layer's CUDA route without a GPU: run by Triton's interpreter, and compiled for sm_90."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from layer_cases import CASES, HEAVY, assert_matches_reference, assert_mix_matches_reference, random_arcs

from wmp_torch.nn import WMPConv, functional
from wmp_torch.nn.passes import adjoint, linear, linear_cpu

pytest.importorskip("triton")


def take_cuda_route(patch):
    patch.syspath_prepend(Path(__file__).parents[1] / "engine")
    from test_triton import use_triton

    from wmp_torch.nn.passes import adjoint_cuda

    patch.setattr(adjoint, "pull_back_for", lambda device: adjoint_cuda.CudaPullBack)
    patch.setattr(functional, "_CPU_BLOCK_LANES", functional._BLOCK_LANES)
    patch.setattr(linear_cpu, "fill_factors", linear.fill_factors)
    return use_triton(patch)


def test_interpreted_kernels_follow_the_equations():
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, Path(__file__)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("matches") == len(CASES + HEAVY) + 2


@pytest.mark.parametrize(
    ("channels", "each", "dtype"), [(17, False, torch.float32), (9, True, torch.float64), (1, True, torch.float32)]
)
def test_the_backward_kernel_compiles_for_sm90(channels, each, dtype, monkeypatch):
    cuda, launches = take_cuda_route(monkeypatch), []
    from test_triton import compile_for_sm90

    monkeypatch.setattr(cuda, "launch", lambda *args, **named: launches.append((args, named)))
    conv, edge_index = WMPConv(2, channels=channels if each else None, learn="theta"), random_arcs(9, 12)
    edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    weight = torch.ones(edge_index.shape[1], requires_grad=True) if each else None
    conv(torch.ones(9, channels, dtype=dtype), edge_index, weight).sum().backward()
    args, named = launches[-1]
    compiled = compile_for_sm90(*args, **named)
    assert compiled.name == "pull_back" and compiled.asm["cubin"]


if __name__ == "__main__":
    take_cuda_route(pytest.MonkeyPatch())
    assert_mix_matches_reference(4, [0, 1, 2, 4])
    print("a mix of depths matches")
    for case in CASES + HEAVY:
        assert_matches_reference(case)
        print(case, "matches")
    assert_matches_reference(CASES[2]._replace(depth=3), nodes=141, hub=140)
    print("a hub matches")
