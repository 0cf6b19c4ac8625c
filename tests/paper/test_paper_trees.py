import networkx as nx
import numpy as np
import pytest
import torch
from tree_oracles import MIXED

from wmp_torch import paper
from wmp_torch.graph import Graph
from wmp_torch.paper.growth import grow_portable
from wmp_torch.paper.trees import BYTES_PER_VERTEX

KINDS = ["breadth_first", "non_backtracking"]


def random_graph(seed, device="cpu"):
    """Short cycles, several components and isolated nodes."""
    network = nx.gnm_random_graph(25, 20 + 8 * seed, seed=seed)
    return network, Graph(torch.tensor(list(network.edges)).T.to(device), 25)


def paths(forest):
    """For each tree, the nodes on the way to each of its vertices."""
    found, level = [[] for _ in range(forest.num_trees)], None
    for node, parent, tree in zip(forest.node, forest.parent, forest.tree, strict=True):
        level = [(*(level[p] if p >= 0 else ()), v) for v, p in zip(node.tolist(), parent.tolist(), strict=True)]
        for path, t in zip(level, tree.tolist(), strict=True):
            found[t].append(path)
    return found


@pytest.mark.parametrize("seed", range(5))
def test_breadth_first_trees_hold_one_shortest_path_to_each_node(seed, device):
    network, graph = random_graph(seed, device)
    for root, found in enumerate(paths(paper.build_trees(graph, 4))):
        distances = nx.single_source_shortest_path_length(network, root, 4)
        assert sorted((path[-1], len(path) - 1) for path in found) == sorted(distances.items())
        assert all(path[0] == root and nx.is_path(network, path) for path in found)


@pytest.mark.parametrize("seed", range(3))
def test_non_backtracking_trees_and_amp_match_enumerated_walks(seed, device):
    network, graph = random_graph(seed, device)
    labels = np.random.default_rng(seed).integers(-1, 2, (25, 3))
    signs = np.array([-1, 1, 0])[labels]
    scores = [paper.amp(graph, labels, depth).cpu().numpy() for depth in range(5)]
    for root, found in enumerate(paths(paper.build_trees(graph, 4, kind="non_backtracking"))):
        level, walks = [(root,)], []
        for depth in range(5):
            assert scores[depth][root].tolist() == signs[[walk[-1] for walk in level]].sum(0).tolist()
            walks += level
            level = [(*walk, v) for walk in level for v in network[walk[-1]] if (v,) != walk[-2:-1]]
        assert sorted(found) == sorted(walks)
    assert paper.amp(graph, labels[:, 1], 3).tolist() == scores[3][:, 1].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_the_portable_step_grows_the_same_trees(seed, kind):
    graph = random_graph(seed)[1]
    forest = paper.build_trees(graph, 7, [3, 3, 0, 24, 7], kind=kind)
    for depth in range(7):
        node, parent, tree = grow_portable(graph, forest.truncated(depth), kind == "breadth_first")
        assert node.equal(forest.node[depth + 1]) and parent.equal(forest.parent[depth + 1])
        assert tree.equal(forest.tree[depth + 1])


@pytest.mark.parametrize("kind", KINDS)
def test_chunks_keep_to_the_budget_and_to_the_order(kind, device):
    graph, roots = random_graph(2, device)[1], [*range(24, -1, -1), 5]
    chunks = list(paper.tree_chunks(graph, 3, roots, kind=kind, memory=200 * BYTES_PER_VERTEX))
    assert len(chunks) > 3 and max(sum(chunk.sizes) for chunk in chunks) <= 200
    assert [tree for chunk in chunks for tree in paths(chunk)] == paths(paper.build_trees(graph, 3, roots, kind=kind))


def test_more_trees_than_the_cpu_kernel_has_stamps():
    roots = [0, *[4] * (2**16 - 2), 0]
    forest = paper.build_trees(torch.tensor([[0, 1, 3], [1, 2, 4]]), 2, roots)
    assert forest.node[2].tolist() == [2, 2]


def test_a_depth_that_cannot_fit_is_refused_with_its_size():
    clique = torch.triu_indices(12, 12, 1)
    with pytest.raises(MemoryError, match=r"1.22e\+12 vertices, 1.56e\+05 GB"):
        paper.tree_chunks(clique, 12, kind="non_backtracking")
    with pytest.raises(MemoryError, match="over 1e30"):
        paper.build_trees(clique, 10**9, kind="non_backtracking")
    with pytest.raises(MemoryError, match="GB"):
        paper.galton_watson(MIXED, 40)
    with pytest.raises(OverflowError, match="lower depth"):
        paper.amp(clique, [1] * 12, 10**9)
    assert paper.build_trees(clique, 100).sizes[:3] == [12, 132, 0]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"depth": -1}, "depth"),
        ({"depth": 1.5}, "depth"),
        ({"depth": 1, "roots": [25]}, "root 25"),
        ({"depth": 1, "roots": [-1]}, "root -1"),
        ({"depth": 1, "roots": [True, False]}, "25 booleans"),
        ({"depth": 1, "kind": "bfs"}, "breadth_first"),
    ],
)
def test_bad_tree_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        paper.build_trees(random_graph(0)[1], **options)


def test_galton_watson_generations_follow_the_mean_matrix(device):
    forest, y = paper.galton_watson(MIXED, 3, 20_000, root_class=1, device=device)
    for depth, level in enumerate(forest.node):
        expected = np.linalg.matrix_power(MIXED.mean_matrix.numpy(), depth)[1]
        assert y[level].bincount(minlength=3).cpu().numpy() / 20_000 == pytest.approx(expected, rel=0.06)
    assert forest.parent[1].bincount().double().var().item() == pytest.approx(4, rel=0.05)


def test_broadcast_follows_the_transition_matrix(device):
    forest = paper.regular_trees(2, 3, 10_000, device=device)
    y = paper.broadcast(forest, MIXED).cpu()
    parent, child = y[forest.edge_index.cpu()]
    counts = (3 * parent + child).bincount().view(3, 3).numpy()
    assert counts / counts.sum(1, keepdims=True) == pytest.approx(MIXED.transition.numpy(), abs=0.01)
    assert (y[:10_000].bincount() / 10_000).tolist() == pytest.approx([0.2, 0.3, 0.5], abs=0.02)
    with pytest.raises(ValueError, match="renumbered"):
        paper.broadcast(paper.build_trees(random_graph(0)[1], 2), MIXED)


def test_side_information_has_the_stated_law(device):
    y = torch.full((50_000,), 2, device=device)
    noisy, partial = paper.noisy_labels(y, 0.4, 3), paper.partial_labels(y, 0.1)
    assert (noisy.bincount() / len(y)).tolist() == pytest.approx([0.2, 0.2, 0.6], abs=0.01)
    assert ((partial + 1).bincount() / len(y)).tolist() == pytest.approx([0.9, 0, 0, 0.1], abs=0.01)
    assert (noisy[partial >= 0] == 2).double().mean().item() == pytest.approx(0.6, abs=0.03), "one seed, two streams"
    assert (y == 2).all() and noisy.cpu().equal(paper.noisy_labels(y.cpu(), 0.4, 3))
