"""Times `wmp_torch.paper` and the block-model sampler, and Algorithm 2 against a plain Python loop over roots.

python benchmarks/paper_speed.py [algorithm2] [functions] [sampler] [--device cuda]
"""

import argparse
import resource

import torch
from measure import once

from wmp_torch import BlockModel, Graph, paper

DELTA = 0.3


def timed(call, device, repeats=3):
    """The least time of `repeats` calls, and the result."""
    times = []
    for _ in range(repeats):
        result = None  # so that two results are never held at once
        seconds, result = once(call, device)
        times.append(seconds)
    return min(times), result


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def python_algorithm2(neighbours, labels, root, depth, theta, w):
    """One root's class, message and σ², on lists, with the same closed forms for μ and σ² as the library."""
    seen, front, parents = {root}, [root], []
    for _ in range(depth):
        children, parent = [], []
        for i, u in enumerate(front):
            for v in neighbours[u]:
                if v not in seen:
                    seen.add(v)
                    children.append(v)
                    parent.append(i)
        parents.append((parent, len(front)))
        front = children
    if not front:
        return -1, 0.0, float("inf")
    theta2 = theta**2
    offers, levels = [theta2] * len(front), []
    for parent, size in reversed(parents):
        totals = [0.0] * size
        for i, offer in zip(parent, offers, strict=True):
            totals[i] += offer
        levels.append((parent, offers, totals))
        offers = [theta2 * total / (1 + total) for total in totals]
    energy, flow = 1 / totals[0], [1.0]
    for parent, offers, totals in reversed(levels):
        flow = [offer and flow[i] * offer / totals[i] for i, offer in zip(parent, offers, strict=True)]
    weighted = sum(amount * w[labels[u]] for amount, u in zip(flow, front, strict=True))
    message = (weighted - (1 - DELTA) * sum(w) / len(w)) / theta**depth
    sigma2 = (max(w) - min(w)) ** 2 * (sum(amount * amount for amount in flow) / theta2**depth + DELTA**2 * energy / 4)
    return min(range(len(w)), key=lambda c: abs(DELTA * w[c] - message)), message, sigma2


def problem(num_nodes, num_classes, device):
    model = BlockModel.planted(num_nodes, num_classes, 5, 0.7)
    edge_index, y = model.sample(device=device)
    return model, Graph(edge_index, num_nodes), y, paper.noisy_labels(y, DELTA, num_classes)


def algorithm2(device, stride):
    model, graph, _, labels = problem(100_000, 3, device)
    ours, out = timed(lambda: paper.algorithm2(graph, labels, model, 4, delta=DELTA, progress=False), device)
    peak = peak_gb()
    neighbours = [row.tolist() for row in graph.col.cpu().split(graph.rowptr.diff().tolist())]
    lists, theta, w = labels.tolist(), model.theta, model.w.tolist()
    roots = range(0, graph.num_nodes, stride)
    loop, rows = timed(lambda: [python_algorithm2(neighbours, lists, v, 4, theta, w) for v in roots], device, 1)
    found = torch.stack([out.pred, out.message, out.sigma2], 1)[::stride].cpu()
    torch.testing.assert_close(found, torch.tensor(rows, dtype=torch.float64))
    print(f"Algorithm 2, 100,000 roots, depth 4: {ours:.2f} s, process peak {peak:.2f} GB")
    if device.type == "cuda":
        print(f"GPU peak {torch.cuda.max_memory_allocated() / 1e9:.2f} GB")
    print(f"Python loop ({len(roots):,} roots timed): {loop * stride:.1f} s, {loop * stride / ours:.1f} times slower")


def calls(num_nodes, device):
    model, graph, y, noisy = problem(num_nodes, 2, device)
    partial, forest = paper.partial_labels(y, 0.05), paper.build_trees(graph, 2)
    return {
        "build_trees, depth 2": lambda: paper.build_trees(graph, 2),
        "min_energy_flow on them": lambda: paper.min_energy_flow(forest, model.theta),
        "algorithm1, noisy, depth 3": lambda: paper.algorithm1(graph, noisy, model, 3, delta=DELTA, progress=False),
        "algorithm1, grounded, depth 3": lambda: paper.algorithm1(graph, partial, model, 3, progress=False),
        "amp, depth 10": lambda: paper.amp(graph, partial, 10),
        "belief_propagation, 20 steps": lambda: paper.belief_propagation(graph, partial, model, 20, tol=0),
        "spectral": lambda: paper.spectral(graph, partial),
    }


def functions(device):
    small, large = calls(1000, device), calls(100_000, device)
    print(f"{'ms':32}{'1,000 nodes':>14}{'100,000 nodes':>16}")
    for name in small:
        print(f"{name:32}{1e3 * timed(small[name], device)[0]:14.1f}{1e3 * timed(large[name], device, 2)[0]:16.1f}")


def sampler(device):
    for nodes, classes, degree in (1000, 2, 10), (1_000_000, 200, 10), (2_450_000, 47, 50.6):
        model = BlockModel.planted(nodes, classes, degree, 0.6)
        seconds, (edge_index, _) = timed(lambda model=model: model.sample(device=device), device, 2)
        print(
            f"sample: {nodes:,} nodes, {classes} classes, {edge_index.shape[1] // 2:,} edges: "
            f"{seconds:.4f} s, process peak {peak_gb():.2f} GB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["algorithm2", "functions", "sampler"])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--stride", type=int, default=1, help="time the loop on one root in this many, and scale up")
    args = parser.parse_args()
    parts = {"algorithm2": lambda device: algorithm2(device, args.stride), "functions": functions, "sampler": sampler}
    for part in args.parts:
        parts[part](args.device)
