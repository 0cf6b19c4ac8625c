"""Real processes on loopback, started by torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import torch

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK, "OMP_NUM_THREADS": "1"}


def torchrun(ranks, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", *map(str, arguments)]
    with psutil.Popen(command, env=os.environ | ENVIRONMENT, stderr=subprocess.PIPE, text=True) as job:
        try:
            log = job.communicate(timeout=900)[1]
        except BaseException:
            for process in (*job.children(recursive=True), job):
                process.kill()
            raise
    return job.returncode, log


def run_worker(ranks, folder, *arguments):
    """What each rank of `cluster_worker` saved."""
    status, log = torchrun(ranks, Path(__file__).with_name("cluster_worker.py"), folder, *arguments)
    assert status == 0, log[:8000]
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(ranks)]
