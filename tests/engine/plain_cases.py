"""Awkward sizes for the plain step, and its formula in dense NumPy."""

from typing import NamedTuple

import numpy as np
import torch

from wmp_torch import Graph
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.plain import propagate

NODES = 150


class PlainCase(NamedTuple):
    span: int
    runs: int
    weighted: bool
    loop: float = 0.0


PLAIN_CASES = [
    PlainCase(2, 1, False),
    PlainCase(2, 2, True),
    PlainCase(8, 8, False),
    PlainCase(32, 4, True),
    PlainCase(128, 2, False),
    PlainCase(48, 1, True, loop=1.0),
]


def run_plain(case, device="cpu", backend="auto"):
    """What three steps send and read, and what they should. The graph has a hub and lone nodes."""
    rng = np.random.default_rng(case.span)
    edges = np.hstack([rng.integers(NODES - 5, size=(2, 200)), np.arange(NODES - 5) * [[0], [1]]])
    graph = Graph(edges, NODES, rng.lognormal(size=edges.shape[1]) if case.weighted else None)
    matrix = np.zeros((NODES, NODES))
    matrix[graph.arcs.slot_rows(), graph.col] = 1 if graph.weight is None else graph.weight
    own = rng.random((NODES, case.span), np.float32)
    gain = rng.random(NODES, np.float32)
    own_row = rng.integers(NODES, size=NODES, dtype=np.int32)
    fold = rng.integers(case.runs + 1, size=NODES, dtype=np.uint8)
    if case.loop:
        by_node = None, None
        own_row = np.arange(NODES)
        fold[:] = case.runs
    else:
        by_node = torch.from_numpy(own_row).to(device), torch.from_numpy(fold).to(device)

    sent = np.zeros((NODES, case.runs, case.span))
    for _ in range(4):
        heard = np.tensordot(matrix, sent, 1)
        total = heard + case.loop * sent + own[own_row, None] * (fold[:, None] != np.arange(case.runs))[..., None]
        sent = gain[:, None, None] * total / (1 + 0.2 * total.sum(2, keepdims=True))
    read = np.where((fold < case.runs)[:, None], heard[np.arange(NODES), fold % case.runs], heard.mean(1))

    damping = Damping(torch.from_numpy(own).to(device), torch.from_numpy(gain).to(device), *by_node, 0.2, case.loop)
    readings = torch.empty(2, NODES, case.span, device=device)
    found = propagate(graph.to(device), damping, case.runs, 3, backend, [(3, readings[0]), (3, readings[1])])
    return [(found, sent.reshape(NODES, -1)), (readings[0], read), (readings[1], read)]


def assert_matches_formula(case, device="cpu", backend="auto"):
    for found, expected in run_plain(case, device, backend):
        np.testing.assert_allclose(found.cpu(), expected, rtol=1e-4, atol=1e-7)
