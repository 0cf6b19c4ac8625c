"""`Graph` against dense matrices and SciPy."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from wmp_torch import Graph
from wmp_torch.graph import components, merge


def dense(graph, values=None):
    values = torch.ones(graph.num_arcs) if values is None else values
    parts = (values.cpu().numpy(), graph.col.cpu().numpy(), graph.rowptr.cpu().numpy())
    return sp.csr_array(parts, shape=(graph.num_nodes,) * 2).toarray()


def random_arcs(seed, nodes=40, arcs=300):
    rng = np.random.default_rng(seed)
    return rng.integers(nodes, size=(2, arcs)), rng.integers(4, size=arcs).astype(float)


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_weights_add_up_in_one_direction_and_the_larger_counts(seed, both_ways, device):
    index, weight = random_arcs(seed)
    if both_ways:
        index, weight = np.hstack([index, index[::-1]]), np.tile(weight, 2)
    summed = np.zeros((40, 40))
    np.add.at(summed, tuple(index), weight)
    np.fill_diagonal(summed, 0)
    larger = np.maximum(summed, summed.T)

    graph = Graph(index, 40, weight, device=device)
    heaviest = larger.max(1)
    np.testing.assert_allclose(dense(graph, graph.weight), larger / np.sqrt(np.outer(heaviest, heaviest)), 1e-6)
    np.testing.assert_array_equal(dense(graph, graph.given[0]), summed.T)
    np.testing.assert_array_equal(dense(graph, graph.given[1]), summed)
    loop = index[0] == index[1]
    assert (graph.loops, graph.zeros) == (loop.sum(), (weight[~loop] == 0).sum())
    assert graph.repeats == (weight[~loop] > 0).sum() - (summed > 0).sum()
    assert graph.one_way == (larger > 0).sum() - (summed > 0).sum()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", [range(5000), range(1200, 3100), range(7, 7)], ids=str)
def test_both_builders_agree_on_many_buckets(rows, weighted):
    index, weight = random_arcs(0, 5000, 150_000)
    index[0, ::3] = 2000
    arguments = (*torch.from_numpy(index), torch.from_numpy(weight) if weighted else None, 5000, rows)
    for ours, theirs in zip(merge.merge_cpu.merge(*arguments), merge.merge_portable(*arguments), strict=True):
        assert torch.equal(torch.as_tensor(ours), torch.as_tensor(theirs))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_every_form_gives_the_same_graph():
    from torch_geometric.data import Data

    index, weight = np.array([[2, 0, 1, 3], [0, 1, 0, 1]]), np.array([9.0, 1, 2, 4])
    matrix = sp.coo_array((weight, index), shape=(5, 5))
    tensor = torch.from_numpy(matrix.toarray())
    network = nx.MultiDiGraph()
    network.add_nodes_from([4, 2, 0, 1, 3])
    network.add_weighted_edges_from(zip(*index, weight, strict=True))
    forms = [matrix, sp.csr_matrix(matrix), matrix.tolil(), network, tensor.to_sparse(), tensor.to_sparse_csr()]
    forms += [Data(edge_index=torch.tensor(index), edge_weight=torch.tensor(weight), num_nodes=5)]
    forms += [Data(adj_t=tensor.T.to_sparse_csr(), num_nodes=5)]
    graphs = [Graph(form) for form in forms]
    graphs += [Graph(index.astype(kind), 5, weight.tolist()) for kind in ("u1", "i2", "i4", "u8", ">i8")]
    graphs += [Graph(np.asfortranarray(index[:, ::-1])[:, ::-1], 5, weight[:, None])]
    for graph in graphs:
        np.testing.assert_array_equal(dense(graph, graph.given[1]), matrix.toarray())


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("arcs", [0, 300, 900, 3000])
def test_components_are_scipys(arcs, portable, device, monkeypatch):
    if portable:
        monkeypatch.setattr(components, "join", components.join_portable)
    graph = Graph(random_arcs(arcs, 1000, arcs)[0], 1000, device=device)
    count, expected = connected_components(dense(graph))
    assert graph.components[1] == count
    np.testing.assert_array_equal(graph.components[0].cpu(), expected)


def test_a_shuffled_path_is_one_component(device):
    order = torch.randperm(50_000, generator=torch.Generator().manual_seed(0))
    assert Graph(torch.stack([order[:-1], order[1:]]), device=device).components[1] == 1


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_weights_does_not_matter(scale):
    graph = Graph([[0, 1], [1, 2]], edge_weight=[9 * scale, scale])
    np.testing.assert_allclose(graph.weight, [1, 1, 1 / 3, 1 / 3], 1e-6)


def test_a_huge_id_is_refused_without_allocating():
    with pytest.raises(ValueError, match="1000000000000"):
        Graph([[0], [10**12]])
