"""What the paper takes as known: K, the classes' shares and their mean degrees."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.estimates.class_shares import GUESSED_LABELS, ClassShares, labels_to_add, normalised
from wmp_torch.fit.estimates.pairs import Pairs, count_pairs, walk_length
from wmp_torch.fit.estimates.transition import THETAS, Moments, fit_spectrum, moments_of, theta_prior
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.plan import Plan, Size
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.profile import Profile, profile_of
from wmp_torch.fit.workspace import DRAW_RANGE, Request, Workspace

# Where θ is less sure than this on a tree-like graph, walks go on until a signal of this SNR would have spread.
_SURE_THETA = 0.05
_FAINT_SNR = 1.25
# At the threshold a signal fades by √λ a step, and float64 can lose this many digits.
_DIGITS = 12
# Walks start from so many labels at most, and in more than two groups while a table has so many floats.
_WALK_LABELS = 200_000
_WALK_FLOATS = 1_000_000


class BlockEstimate(NamedTuple):
    """
    Attributes:
        shares, rates: [k], the classes' shares of the nodes, and their mean degrees.
        branching, random_likeness: as in `Profile`.
        seeds: what the labels and guesses are worth in trusted labels. A noisy label is worth δ².
        one_sided: whether walks of even length join the labels, and next to none of odd length.
        alternates: whether the graph has two sides whose mode would flood a flow.
        facts: for the learned prior.
    """

    spectrum: Spectrum
    shares: np.ndarray
    rates: np.ndarray
    branching: float
    random_likeness: float
    seeds: float
    one_sided: bool = False
    alternates: bool = False
    facts: tuple[float, ...] = ()


def on_even_graph(problem: Problem, work: Workspace) -> Workspace:
    """A fitted model describes the graph without its hubs."""
    return work if problem.model is not None else replace(work, graph=profile_of(work).without_hubs or work.graph)


def estimate_block_model(
    problem: Problem, work: Workspace, plan: Plan, shares: ClassShares, guesses: Guesses | None
) -> BlockEstimate:
    seeds = plan.size.labels + (0 if guesses is None else plan.size.guesses * guesses.noise.delta**2)
    if (model := problem.model) is not None:
        return BlockEstimate(model.spectrum, shares.nodes, _given_rates(work, model), model.branching, 1, seeds)

    profile = profile_of(work)
    work = on_even_graph(problem, work)
    of_nodes, of_ends = _shares_of_seeds(problem, work, plan, guesses)
    node_shares = of_nodes if shares.known is None else shares.known
    pi = normalised(of_ends * node_shares / of_nodes)

    def estimate(lengths: list[int]) -> tuple[Spectrum, np.ndarray, Pairs, float]:
        moments, pairs, delta = _clearest_moments(problem, work, plan, guesses, pi, of_ends, lengths)
        prior = theta_prior(pairs.modes, profile.random_likeness, plan.size.classes)
        return *fit_spectrum(moments, prior, delta), pairs, delta

    branching = profile.cycles.branching
    lengths = list(range(1, walk_length(plan.size, min(plan.size.labels, _WALK_LABELS)) + 1))
    spectrum, posterior, pairs, delta = estimate(lengths)
    longest = min(steps_to_spread(plan.size, seeds, _FAINT_SNR), int(2 * _DIGITS / math.log10(max(branching, 4))))
    if delta == 1 and longest > lengths[-1] and _needs_longer_walks(profile, posterior, pairs):
        lengths = sorted({*lengths, longest // 2, longest // 2 + 1, *range(longest - 3, longest + 1)})
        spectrum, posterior, pairs, delta = estimate(lengths)

    theta = spectrum.theta.numpy()
    modes = pairs.modes
    odd = pairs.found[pairs.lengths % 2 == 1].sum()
    one_sided = bool(pairs.found.sum() - odd > 100 * odd + 10)
    # The alternating mode floods a flow only where walks spread fast, as they do not on a grid.
    has_sides = one_sided or (modes.growth * modes.unlike**2 > 1 and theta.max() > 0)
    spreads_fast = profile.is_nearly_random or (modes.mixed > 0.1 and branching > 2)
    above_threshold = (posterior @ (branching * THETAS**2 > 1)).max()
    facts = [theta.max(), theta.min(), theta.mean(), math.log1p(branching * theta[0] ** 2), above_threshold]
    facts += [4 * _doubt(posterior), (posterior @ (THETAS > 0)).mean(), one_sided, profile.random_likeness]
    facts += [modes.alike, modes.unlike, modes.mixed, modes.correlation]
    return BlockEstimate(
        spectrum=spectrum,
        shares=node_shares,
        rates=_fitted_rates(profile, of_ends / of_nodes, seeds * of_nodes),
        branching=branching,
        random_likeness=profile.random_likeness,
        seeds=seeds,
        one_sided=one_sided,
        alternates=has_sides and spreads_fast,
        facts=tuple(facts),
    )


def steps_to_spread(size: Size, labels: float, growth: float) -> int:
    """A fifth more than it takes evidence that grows by `growth` a step to spread from the labels to all nodes."""
    return math.ceil(1.2 * math.log(max(size.nodes / max(labels, 1), 1)) / math.log(growth))


def find_sides(work: Workspace, estimate: BlockEstimate, plan: Plan) -> Tensor:
    """[n] (a − b)/(a + b), with a and b the chances that a random walk is at one node after some steps and one less.

    It is ±1 on the two sides, and tends to 0 where the graph has none.
    """
    degree = work.graph.strength[:, None]
    hub = plan.unlabelled[[work.read(Request(degree, plan.unlabelled))[0].argmax()]]
    now = before = torch.zeros_like(degree).index_fill_(0, work.owned(hub)[0], 1e20)
    inverse = degree.clamp(min=1e-10).reciprocal()
    for _ in range(steps_to_spread(plan.size, 1, max(estimate.branching, 2)) + 4):
        before = now
        now = work.neighbour_sum(now) * inverse
    return ((now - before) / (now + before + 1e-30))[:, 0]


def _doubt(posterior: np.ndarray) -> float:
    """The standard error of the directions' mean θ."""
    variance = (posterior @ THETAS**2 - (posterior @ THETAS) ** 2).clip(min=0)
    return math.sqrt(variance.mean() / len(posterior))


def _needs_longer_walks(profile: Profile, posterior: np.ndarray, pairs: Pairs) -> bool:
    branching = profile.cycles.branching
    has_clear_mode = branching * max(pairs.modes.alike, -pairs.modes.unlike) ** 2 > 2.5
    is_unsure = _doubt(posterior) >= _SURE_THETA and not has_clear_mode
    return is_unsure and profile.random_likeness >= 0.5 and branching >= 1.5


def _shares_of_seeds(
    problem: Problem, work: Workspace, plan: Plan, guesses: Guesses | None
) -> tuple[np.ndarray, np.ndarray]:
    """[k] and [k], smoothed: the classes' shares among the labels and guesses, and among the ends of their arcs."""
    nodes, labels = problem.trusted
    degrees = work.to_host(work.graph.strength[work.tensor(nodes)])
    ends = work.host_total(np.bincount(labels, degrees, plan.size.classes).astype(np.float64))
    ends = ends * plan.size.labels / max(ends.sum(), 1e-30)
    if guesses is None:
        added = labels_to_add(plan.counts)
        return normalised(plan.counts + added), normalised(ends + added)
    added = 1 / plan.size.classes
    of_nodes = normalised(plan.counts + GUESSED_LABELS * guesses.noise.shares + added)
    return of_nodes, normalised(ends + GUESSED_LABELS * guesses.noise.pi + added)


def _fitted_rates(profile: Profile, relative: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From the `relative` mean degrees of so many seeds, shrunk towards 1 by James and Stein's rule with a margin."""
    signal = counts @ (relative - 1) ** 2
    noise = (len(counts) + 1) * profile.variation**2
    return profile.mean_degree * (1 + max(0, 1 - noise / (signal + 1e-30)) * (relative - 1))


def _given_rates(work: Workspace, model: BlockModel) -> np.ndarray:
    """The model's mean degrees, scaled to the density of the nodes that have edges."""
    rates = model.mean_degrees.numpy()
    if np.ptp(rates) < 1e-9:
        return np.full_like(rates, rates[0])
    degree = work.graph.strength
    ends, linked = work.host_total(torch.stack([degree, degree.clamp(max=1)]).sum(1, dtype=torch.float64))
    shares = model.shares.numpy()
    return rates * ends / max(linked, 1) * (shares @ -np.expm1(-rates)) / (shares @ rates + 1e-30)


def _clearest_moments(
    problem: Problem,
    work: Workspace,
    plan: Plan,
    guesses: Guesses | None,
    pi: np.ndarray,
    seen: np.ndarray,
    lengths: list[int],
) -> tuple[Moments, Pairs, float]:
    """Of the trusted labels, or of the guesses if they show K more clearly; with their pairs and their δ."""
    options = []
    if plan.size.labels > 1 or guesses is None:
        pairs = _pairs_of_labels(problem, work, plan, lengths)
        options.append((moments_of(pairs, pi, plan.counts, seen=seen), pairs, 1.0))
    if guesses is not None and (pairs_of_guesses := guesses.study.pairs) is not None:
        delta = guesses.noise.delta
        moments = moments_of(pairs_of_guesses, guesses.noise.pi, guesses.study.counts, delta)
        options.append((moments, pairs_of_guesses, delta))
    return max(options, key=lambda option: option[0].clarity)


def _pairs_of_labels(problem: Problem, work: Workspace, plan: Plan, lengths: list[int]) -> Pairs:
    """Only pairs from two groups count, so more groups waste fewer, and take wider tables."""
    size = plan.size
    is_small = size.nodes * size.classes < size.between(0, _WALK_FLOATS)
    groups = 2 if not is_small else 5 if size.labels > 40 else max(2, min(size.labels, 10))
    draw = work.draw(problem.trusted.nodes, stream=3)
    group = draw % groups
    # The sampled labels are dealt out in turn, so that a few fill the groups evenly.
    rows = plan.labels.nodes - work.graph.first_node
    is_mine = (rows >= 0) & (rows < work.graph.num_nodes)
    group[problem.trusted.nodes.searchsorted(rows[is_mine])] = np.flatnonzero(is_mine) % groups
    kept = draw < _WALK_LABELS / max(size.labels, 1) * DRAW_RANGE
    nodes, labels = problem.trusted.among(kept).on(work.graph.device)
    # With an empty group at the end, walks start from all labels, and show the graph's modes.
    groups += size.labels < 10 * size.classes
    return count_pairs(work, plan, nodes, labels, work.tensor(group[kept]), groups, lengths)
