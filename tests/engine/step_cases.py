"""Awkward sizes for the steps, and the comparison of a fused step with the portable one."""

from typing import NamedTuple

import torch

from wmp_torch import Graph
from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence, Recursion


class Case(NamedTuple):
    classes: int
    planted: bool
    runs: int
    weighted: bool
    replay: bool
    dtype: torch.dtype = torch.float32


CASES = [
    Case(2, True, 1, False, False),
    Case(2, True, 3, True, True),
    Case(4, False, 1, True, False, torch.float64),
    Case(8, True, 1, False, False),
    Case(3, True, 5, False, False),
    Case(47, True, 1, False, True),
    Case(21, False, 2, True, False),
]


def recursion_for(case, device="cpu", backend="auto", nodes=160, depth=5):
    """A graph with a hub, small components and lone nodes; messages weigh differently in the two directions."""
    generator = torch.Generator().manual_seed(case.classes)
    hub = torch.stack([torch.zeros(nodes - 21, dtype=torch.int64), torch.arange(1, nodes - 20)])
    pairs = torch.arange(nodes - 20, nodes - 4).view(-1, 2).T
    edges = torch.cat([torch.randint(nodes - 20, (2, 2 * nodes), generator=generator), hub, pairs], dim=1)
    graph = Graph(edges.to(device), nodes)
    voice = (torch.rand(nodes, generator=generator) + 0.2).to(device)
    spectra = []
    for run in range(case.runs):
        joint = torch.rand(case.classes, case.classes, generator=generator).double() ** 4
        planted = Spectrum.planted(joint.sum(1) + 1, 0.8 - 0.35 * run)
        spectra.append(planted if case.planted else Spectrum.from_joint(joint + joint.T + torch.eye(case.classes)))
    known = torch.arange(1, nodes, 2)
    labels = torch.randint(case.classes, (len(known),), generator=generator)
    evidence = Evidence.from_labels(spectra, known.to(device), labels.to(device))
    arcs = graph.scaled_by_sender(voice) if case.weighted else None
    return Recursion(graph, evidence, spectra, depth, backend=backend, dtype=case.dtype, replay=case.replay, arcs=arcs)


def assert_matches_portable(case, device="cpu", nodes=160, depth=5):
    fused = recursion_for(case, device, "fused", nodes, depth)
    portable = recursion_for(case._replace(dtype=torch.float64), "cpu", "scatter", nodes, depth)
    tolerance = 1e-9 if case.dtype == torch.float64 else 2e-4
    for _ in range(depth):
        fused.step()
        portable.step()
        error = (fused.sums.cpu() - portable.sums).norm(dim=1) / (1 + portable.sums.norm(dim=1))
        assert error.max() < tolerance, (case, fused.depth, error.max())
