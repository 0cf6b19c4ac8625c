"""One rank of the tests: runs many cases, and saves what it saw.

Usage: cluster_worker.py FOLDER DEVICE BACKEND [CASE...]. With the backend "none", `classify` starts the group.
"""

import sys
from datetime import timedelta
from unittest import mock

import cluster_cases as cases
import psutil
import torch
import torch.distributed as dist

import wmp_torch as wmp
from wmp_torch.distributed import owners
from wmp_torch.distributed.part import GraphPart
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.engine import budget

DTYPES = (torch.bool, torch.int16, torch.int64, torch.bfloat16, torch.float32, torch.float64)


def answer(arguments, device, group=None):
    result = wmp.distributed.classify(**arguments, device=device, group=group, timeout=300)
    seen = {name: getattr(result, name).cpu() for name in ("nodes", "pred", "proba", "reached", "energy")}
    graph = result.graph
    seen |= {"depth": result.depth, "transition": result.model.transition, "device": result.proba.device.type}
    seen |= {"arcs": graph.num_arcs, "halo": graph.halo.cpu()}
    seen["counts"] = (graph.all_arcs, graph.loops, graph.zeros, graph.repeats, graph.one_way)
    # Only one rank prints, so printing must need no other.
    return seen | {"text": str(result) if dist.get_rank() == 0 else None}


def refusal(arguments, device):
    try:
        wmp.distributed.classify(**arguments, device=device)
    except (ValueError, TypeError, MemoryError) as error:
        return error


def components(ranks, seed):
    edges, size = cases.sparse_graph(seed)
    mine = edges[:, ranks.rank :: ranks.size]
    number, count = GraphPart(owners.Owners(ranks, size, *mine), *mine, None).components
    return number.cpu(), count


def collectives(ranks):
    seen = []
    for dtype in DTYPES:
        for place in ("cpu", ranks.device):
            values = torch.full((2, ranks.rank), ranks.rank, device=place).to(dtype).T
            total, rows = ranks.total(torch.tensor(ranks.rank, device=place).to(dtype)), ranks.gather(values)
            assert (total.device, rows.device) == (values.device, values.device)
            seen.append((dtype, total.cpu(), rows.cpu()))
    return seen


def short_of_memory(rank, size):
    """A replay on one rank only; then a job that would fit if each rank had the machine to itself."""
    with mock.patch.object(budget, "must_replay", lambda *_: rank == 0):
        replayed = answer(cases.share("nested-given", rank, size), "cpu")
    job = cases.TRIANGLES | {"num_nodes": 2_000_000, "model": wmp.BlockModel.planted(4000, 40, 5, 0.7), "depth": 8}
    with mock.patch.object(psutil, "virtual_memory", lambda: mock.Mock(available=10**9)):
        return replayed, refusal(job, "cpu")


def main(folder, device, backend, *names):
    if backend != "none":
        dist.init_process_group(backend, timeout=timedelta(seconds=300))
    ranks = Ranks(device)
    rank, world = ranks.rank, ranks.size
    seen = {"backend": dist.get_backend(), "collectives": collectives(ranks)}
    seen["components"] = [components(ranks, seed) for seed in range(5)]
    seen["faults"] = {
        name: refusal(cases.TRIANGLES | (change if rank == world - 1 else {}), device)
        for name, (change, *_) in cases.FAULTS.items()
    }
    seen["one_class"] = refusal(cases.TRIANGLES | {"labels": [1, 1]}, device)
    if device == "cpu":
        seen["replayed"], seen["too_large"] = short_of_memory(rank, world)
    for size in range(world, 0 if device == "cpu" else world - 1, -1):
        group = None if size == world else dist.new_group(list(range(size)))
        for name in names if rank < size else ():
            if size in cases.sizes_for(name) or device != "cpu":
                print(f"rank {rank} of {size}: {name}", flush=True)
                # Several pieces, even of a small list.
                owners.PIECE[device] = cases.whole(name)["graph"].shape[1] // 7 + 100
                seen[name, size] = answer(cases.share(name, rank, size), device, group)
    torch.save(seen, f"{folder}/{rank}.pt")
    if backend != "none":
        dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
