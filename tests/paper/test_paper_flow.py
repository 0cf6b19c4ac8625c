import math

import numpy as np
import pytest
import torch
from tree_oracles import parents_and_depths, random_tree, solve_network

from wmp_torch import paper
from wmp_torch.blockmodel import BlockModel


@pytest.mark.parametrize("children, theta, depth", [(3, 0.9, 9), (2, -0.5, 6), (4, 0.5, 4), (5, 1.0, 3)])
def test_regular_trees_match_the_geometric_series(children, theta, depth, device):
    flow = paper.min_energy_flow(paper.regular_trees(children, depth, device=device), theta)
    snr = children * theta**2
    assert flow.leaves.cpu().numpy() == pytest.approx(children**-depth)
    assert flow.energy(theta).item() == pytest.approx(sum(snr**-d for d in range(1, depth + 1)))
    if snr > 1:
        assert flow.energy(theta).item() / (1 - snr**-depth) == pytest.approx(paper.regular_energy(snr))


@pytest.mark.parametrize("grounding", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_flow_is_the_current_in_the_resistor_network(seed, grounding, device):
    rng, tree = np.random.default_rng(seed), random_tree(seed, depth=4)
    theta, depth = rng.uniform(0.3, 1) * (-1) ** seed, parents_and_depths(tree)[1]
    grounded = (rng.random(len(depth)) < 0.3) & (depth > 0) if grounding else depth == 4
    grounded[-1] = True
    current, voltage = solve_network(tree, theta, grounded)
    flow = paper.min_energy_flow(tree.to(device), theta, grounded if grounding else None)
    assert torch.cat(flow.values).cpu().numpy() == pytest.approx(current, abs=1e-9)
    assert flow.energy(theta).item() == pytest.approx(voltage)


@pytest.mark.parametrize("seed", range(5))
def test_no_other_unit_flow_has_less_energy(seed):
    tree = random_tree(seed)
    best, uniform = paper.min_energy_flow(tree, 0.7), paper.uniform_flow(tree)
    nudge = torch.from_numpy(np.random.default_rng(seed).normal(size=tree.sizes[-1]))
    assert uniform.leaves.numpy() == pytest.approx(1 / tree.sizes[-1])
    assert paper.unit_flow(tree, 3 * best.leaves).energy(0.7) == pytest.approx(best.energy(0.7))
    assert paper.unit_flow(tree, best.leaves + 1e-3 * nudge).energy(0.7) > best.energy(0.7)
    assert uniform.energy(0.7) >= best.energy(0.7) - 1e-12


def test_a_tree_that_ends_early_has_no_flow_and_spoils_no_gradient(device):
    forest = paper.Forest.from_parents(3, [[0, 0, 0, 1], [0, 0, 1]], device)
    theta = torch.tensor(0.6, dtype=torch.float64, device=device, requires_grad=True)
    flow = paper.min_energy_flow(forest, theta)
    assert flow.values[0].tolist() == [1, 0, 0] and flow.values[1][2:].tolist() == [0, 0]
    assert flow.energy(theta)[1:].tolist() == [math.inf] * 2

    def outputs(theta):
        flow = paper.min_energy_flow(forest, theta)
        return flow.leaves, flow.energy(theta)[0]

    assert torch.autograd.gradcheck(outputs, theta, nondet_tol=1e-12)


def test_branching_number_is_the_growth_of_regular_and_random_trees(device):
    assert paper.branching_number(paper.regular_trees(3, 6, device=device)).item() == pytest.approx(3)
    assert paper.branching_number(paper.regular_trees(1, 6, device=device)).item() == pytest.approx(1)
    forest, _ = paper.galton_watson(BlockModel.planted(1000, 2, 2.5, 0.5), 9, 20, device=device)
    estimate = paper.branching_number(forest)
    alive = forest.tree[-1].unique()
    assert estimate.count_nonzero() == len(alive) < 20
    assert estimate[alive].median().item() == pytest.approx(2.5, rel=0.05)


def test_branching_number_sees_past_the_growth_rate():
    # The 1-3 tree doubles at each depth, but its branching number is 1.
    parents = [torch.tensor([0, 0])]
    for depth in range(1, 14):
        position = torch.arange(2**depth)
        parents.append(position.repeat_interleave(torch.where(position < 2 ** (depth - 1), 1, 3)))
    tree = paper.Forest.from_parents(1, parents)
    assert 1 <= paper.branching_number(tree) < paper.branching_number(tree.truncated(6)) < 1.9


def test_bad_flows_are_named():
    tree = paper.regular_trees(2, 1)
    for theta in 0, 1.5, math.nan, [0.5, 0.5]:
        with pytest.raises(ValueError, match="theta"):
            paper.min_energy_flow(tree, theta)
    with pytest.raises(OverflowError, match="lower depth"):
        paper.min_energy_flow(paper.regular_trees(1, 200), 0.1)
    with pytest.raises(ValueError, match="add up to 0"):
        paper.unit_flow(tree, [1, -1])
    with pytest.raises(ValueError, match="one for each leaf"):
        paper.unit_flow(tree, [1, 1, 1])
    with pytest.raises(ValueError, match="parents of depth 2"):
        paper.Forest.from_parents(1, [[0], [1]])
