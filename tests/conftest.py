import os

import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


def pytest_configure(config):
    # Test processes that each take every core only get in each other's way.
    # The workers inherit this, and so do the notebooks and commands that they start.
    if workers := config.getoption("numprocesses", None):
        threads = str(max(1, torch.get_num_threads() // workers))
        os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads)
