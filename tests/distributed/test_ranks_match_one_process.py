"""One job of four processes runs every case in groups of 4, 3, 2 and 1."""

import re
from functools import cache

import cluster_cases as cases
import pytest
import scipy.sparse
import torch
from cluster_launch import run_worker
from scipy.sparse.csgraph import connected_components

import wmp_torch as wmp


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    # One process compiles the kernels, which each of the four would otherwise do for itself.
    for case in cases.CASES:
        alone(case)
    return run_worker(4, tmp_path_factory.mktemp("ranks"), "cpu", "none", *cases.CASES)


@cache
def alone(case):
    return wmp.classify(**cases.whole(case))


def assert_matches(parts, case):
    expected = alone(case)
    joined = {
        name: torch.cat([part[name] for part in parts]) for name in ("nodes", "pred", "proba", "reached", "energy")
    }
    assert torch.equal(joined["nodes"], torch.arange(len(expected.pred)))
    graph = expected.graph
    for part in parts:
        assert part["depth"] == expected.depth
        assert torch.equal(part["transition"], parts[0]["transition"])
        assert part["counts"] == (graph.num_arcs, graph.loops, graph.zeros, graph.repeats, graph.one_way)
    torch.testing.assert_close(joined["proba"], expected.proba, atol=1e-3 if case.startswith("rich") else 1e-4, rtol=0)
    torch.testing.assert_close(joined["energy"], expected.energy, atol=0, rtol=1e-2)
    assert torch.equal(joined["reached"], expected.reached)
    clear = expected.proba.topk(2).values.diff().abs()[:, 0] > 2e-4
    assert torch.equal(joined["pred"][clear], expected.pred[clear])


def assert_components_match_scipy(seen):
    for seed in range(5):
        edges, size = cases.sparse_graph(seed)
        matrix = scipy.sparse.coo_array((torch.ones(edges.shape[1]), tuple(edges.numpy())), (size, size))
        count, number = connected_components(matrix, directed=False)
        assert [rank["components"][seed][1] for rank in seen] == [count] * len(seen)
        assert torch.equal(torch.cat([rank["components"][seed][0] for rank in seen]), torch.from_numpy(number))


def assert_collectives_keep_types(seen):
    ranks = torch.arange(len(seen))
    for dtype, total, rows in (entry for rank in seen for entry in rank["collectives"]):
        torch.testing.assert_close(total, ranks.sum().to(dtype))
        torch.testing.assert_close(rows, ranks.repeat_interleave(ranks)[:, None].expand(-1, 2).to(dtype))


@pytest.mark.parametrize(("case", "size"), [(case, size) for case in cases.CASES for size in cases.sizes_for(case)])
def test_ranks_give_the_single_process_answer(seen, case, size):
    assert_matches([rank[case, size] for rank in seen[:size]], case)


def test_far_nodes_take_the_nearer_end_of_a_path(seen):
    along = cases.whole("long_path-fitted")["graph"][0]
    pred = torch.cat([rank["long_path-fitted", 4]["pred"] for rank in seen])
    assert pred[along].tolist() == [0] * 60 + [1] * 59


def test_some_cases_leave_a_rank_without_nodes(seen):
    assert min(len(rank["one_edge-fitted", 4]["nodes"]) for rank in seen) == 0


def test_ranks_are_balanced_by_arcs_and_not_by_nodes(seen):
    arcs = [rank["nested-given", 4]["arcs"] for rank in seen]
    assert max(arcs) < 1.02 * min(arcs)
    hub, leaves = (rank["hub-given", 2] for rank in seen[:2])
    assert len(hub["nodes"]) < 25 and hub["arcs"] < 1.3 * leaves["arcs"]


def test_a_rank_receives_only_its_neighbours(seen):
    edges = cases.whole("small_components-given")["graph"].T.tolist()
    for rank in seen:
        part = rank["small_components-given", 4]
        owned = set(part["nodes"].tolist())
        neighbours = {end for edge in edges if owned & set(edge) for end in edge}
        assert part["halo"].tolist() == sorted(neighbours - owned)


def test_components_are_those_of_the_whole_graph(seen):
    assert_components_match_scipy(seen)


def test_sums_and_gathers_take_any_type(seen):
    assert_collectives_keep_types(seen)


@pytest.mark.parametrize("fault", cases.FAULTS)
def test_bad_input_on_one_rank_raises_its_message_on_all(seen, fault):
    _, kind, message = cases.FAULTS[fault]
    for rank in seen:
        assert type(rank["faults"][fault]) is kind
        assert re.search(message, str(rank["faults"][fault]))


def test_a_fault_of_the_whole_job_blames_no_rank(seen):
    assert all(str(rank["one_class"]).startswith("every label is of class 1") for rank in seen)


def test_one_rank_may_replay_while_the_others_do_not(seen):
    assert_matches([rank["replayed"] for rank in seen], "nested-given")


def test_ranks_on_one_machine_count_on_a_share_of_its_memory(seen):
    for rank in seen:
        assert isinstance(rank["too_large"], MemoryError)
        assert re.search(r"needs 0\.\d+ GB or more at depth 8, and 0\.25 GB are free", str(rank["too_large"]))


def test_outside_a_job_the_error_says_how_to_start_one(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(ValueError, match="start it with torchrun"):
        wmp.distributed.classify(**cases.TRIANGLES)


@pytest.mark.cuda
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_gpus_give_the_single_process_answer(tmp_path, backend):
    """NCCL with one rank on each GPU. It refuses two ranks on one, so there Gloo carries the CUDA tables."""
    jobs = ("planted", "probabilities", "weights", "small_components", "long_path", "one_edge")
    names = [f"{job}-{how}" for job in jobs for how in ("given", "fitted")]
    size = torch.cuda.device_count() if backend == "nccl" else 2
    seen = run_worker(size, tmp_path, "cuda", "none" if backend == "nccl" else "gloo", *names)
    assert seen[0]["backend"] == backend
    assert_collectives_keep_types(seen)
    assert_components_match_scipy(seen)
    assert all("node id 1000000000000" in str(rank["faults"]["edge_id"]) for rank in seen)
    for name in names:
        assert seen[0][name, size]["device"] == "cuda"
        assert_matches([rank[name, size] for rank in seen], name)
