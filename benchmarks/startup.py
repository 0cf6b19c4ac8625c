"""Time a new process: the import, and the first call with and without compiled kernels on disk.

python benchmarks/startup.py [--device cuda]
"""

import argparse
import os
import subprocess
import sys
import tempfile

PROGRAM = """
import sys, time
marks = [time.perf_counter()]
import torch
torch.zeros(1, device=sys.argv[1])
marks.append(time.perf_counter())
from wmp_torch import BlockModel, classify
marks.append(time.perf_counter())
model = BlockModel.planted(3000, 7, 4, 0.8)
edge_index, y = model.sample(device=sys.argv[1])
options = {"model": model, "depth": 8} if sys.argv[2] == "given" else {}
seconds = [marks[1] - marks[0], marks[2] - marks[1]]
for _ in range(2):
    start = time.perf_counter()
    classify(edge_index, y, torch.arange(3000) % 20 == 0, **options).pred.cpu()
    seconds.append(time.perf_counter() - start)
print(*(f"{value:.3f}" for value in seconds), sep=" | ")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| model and depth | kernels on disk | import torch | import ours | first call | second call |")
    print("|---|---|--:|--:|--:|--:|")
    for mode in ("given", "fitted"):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
            for cached in ("no", "yes"):
                seconds = subprocess.check_output(
                    [sys.executable, "-c", PROGRAM, device, mode], env=environment, text=True
                )
                print(f"| {mode} | {cached} | {seconds.strip()} |", flush=True)


if __name__ == "__main__":
    main()
