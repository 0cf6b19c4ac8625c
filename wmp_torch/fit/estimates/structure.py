"""What kind of graph this is, before any flow has run: K, and the chances of the blend's four kinds."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.blend import Kinds
from wmp_torch.fit.estimates.class_shares import ClassShares
from wmp_torch.fit.estimates.pairs import Pairs, count_pairs
from wmp_torch.fit.estimates.sides import find_sides
from wmp_torch.fit.estimates.transition import THETAS, Moments, fit_spectra, moments_of, theta_prior
from wmp_torch.fit.estimates.vicinity import TREE_MEETING, look_around
from wmp_torch.fit.folds import sample_rows
from wmp_torch.fit.plan import Plan
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.seeds import Seeds

# A kind with less than this chance is left out, with the sources that only it needs. The others lose as much, so that
# the answer does not jump.
_NEGLIGIBLE = 0.05
# Where θ is less sure than this on a tree-like graph, walks go on until a signal of this SNR would have spread.
_SURE_THETA, _FAINT_SNR = 0.05, 1.25
# At the threshold a signal fades by √λ a step, and float64 can lose this many digits.
_DIGITS = 12
# The variance of a block model's degrees is seldom more than this many times their mean.
_DISPERSED = 3.5
# A graph so small that many meet by chance can only suggest a block model.
_SMALL_DOUBT = 0.2
# Paths and trees have a mean degree of 2, and are no block models.
_SPARSEST = 2.7
# From this mean θ√(k−1) on, a graph with short cycles is one of communities.
_ASSORTATIVE = 0.3


class Structure(NamedTuple):
    """
    Attributes:
        spectra: each run's K, from the labels that it sees.
        branching, meeting: as in `Vicinity`.
        random_like: the chance that the graph has no more short cycles than a block model.
        mean_degree, dispersion: the mean of the witnesses' degrees, and their standard deviation over that.
        unlike: the chance that neighbours differ, from the graph alone.
        one_sided: whether walks of even length join the labels, and next to none of odd length.
        sides: [n], as from `find_sides`, where the graph may have two.
    """

    spectra: list[Spectrum]
    kinds: Kinds
    branching: float
    random_like: float
    mean_degree: float = 0.0
    dispersion: float = 0.0
    meeting: float = 0.0
    unlike: float = 0.0
    one_sided: bool = False
    sides: Tensor | None = None


def estimate_structure(problem: Problem, plan: Plan, seeds: Seeds, shares: ClassShares) -> Structure:
    if problem.model is not None:
        return Structure([problem.model.spectrum] * seeds.folds.runs, Kinds(0, 1, 0, 0), problem.model.branching, 1)
    graph, probes = problem.graph, seeds.folds.probes
    population = probes.population + plan.size.labels + plan.size.validation_labels
    branching, meeting, by_chance = look_around(graph, seeds.folds.sample.nodes, population)
    tree_like = 1 / (1 + (meeting / TREE_MEETING) ** 6)
    degrees = probes.gather(graph, graph.strength[probes.rows])[probes.witnesses]
    degree, variance = (float(degrees.mean()), degrees.var()) if len(degrees) else (branching, 0)
    random_like = max(tree_like, by_chance / (1 + (variance / (_DISPERSED * degree + 1e-30)) ** 4))
    lengths = list(range(1, plan.walk_length(min(plan.size.labels, plan.walk_labels)) + 1))
    longest = min(plan.steps_to_spread(seeds.worth, _FAINT_SNR), int(2 * _DIGITS / math.log10(max(branching, 4))))
    for longer in (sorted({*lengths, longest // 2, longest // 2 + 1, *range(longest - 3, longest + 1)}), None):
        moments, pairs, delta = _clearest_moments(problem, plan, seeds, shares, lengths)
        prior = theta_prior(pairs, random_like, problem.num_classes)
        spectra, posterior = fit_spectra(moments, prior, delta)
        spread = np.sqrt((posterior @ THETAS**2 - (posterior @ THETAS) ** 2).clip(min=0).mean() / len(posterior))
        clear = spread < _SURE_THETA or branching * max(pairs.modes.alike, -pairs.modes.unlike) ** 2 > 2.5 or delta < 1
        if longer is None or clear or random_like < 0.5 or branching < 1.5 or longest <= lengths[-1]:
            break
        lengths = longer

    theta = spectra[-1].theta.numpy()
    above = np.sort(posterior @ (branching * THETAS**2 > 1))[-1]
    # Under a block model that explains the graph, its flow is the best that there is.
    explained = (
        max(tree_like, random_like * (1 - _SMALL_DOUBT * min(1, meeting / 0.3)))
        * above
        * expit((min(degree, branching + 1) - _SPARSEST) / 0.1)
        * (1 - shares.by_class / 2)
    )
    alike = float((posterior @ (THETAS > -0.05)).mean())
    unusual = max(
        expit((_ASSORTATIVE - theta.mean() * len(theta) ** 0.5) / 0.04), expit((-_ASSORTATIVE - theta.min()) / 0.04)
    )
    faint = min(1, 0.1 + 2 * (posterior @ (abs(THETAS) < 0.15)).mean())
    # A few labels cannot show that all is noise.
    others = np.array([4 * alike**2, (1 + 4 * (1 - alike)) * unusual, 1, faint * min(len(probes.labels) / 300, 1)])
    chances = (1 - explained) * others / others.sum() + [0, explained, 0, 0]
    flows = np.array([chances[[0, 2, 3]].sum(), chances[1]])
    chances *= (1 - _NEGLIGIBLE / flows.clip(min=_NEGLIGIBLE))[[0, 1, 0, 0]]
    odd, even = (pairs.found[pairs.lengths % 2 == parity].sum() for parity in (1, 0))
    one_sided, modes, sides = bool(even > 100 * odd + 10), pairs.modes, None
    # The alternating mode floods a flow only where walks spread fast, as they do not on a grid.
    alternates = one_sided or (modes.growth * modes.unlike**2 > 1 and theta.max() > 0)
    if alternates and degree > _SPARSEST and max(tree_like, modes.mixed) > 0.1:
        sides = find_sides(problem, seeds.folds.sample, plan.steps_to_spread(1, max(branching, 2)) + 4)
    spectra, kinds = spectra * (seeds.folds.runs // len(spectra)), Kinds(*chances / chances.sum())
    dispersion = float(variance**0.5 / max(degree, 1e-30))
    return Structure(
        spectra, kinds, branching, random_like, degree, dispersion, meeting, prior.unlike, one_sided, sides
    )


def _clearest_moments(
    problem: Problem, plan: Plan, seeds: Seeds, shares: ClassShares, lengths: list[int]
) -> tuple[Moments, Pairs, float]:
    """Of the trusted labels that each run sees, or of the guesses if they show K more clearly; and their δ."""
    folds, guesses, labelled = seeds.folds, seeds.guesses, problem.trusted
    group, shown, counts = folds.label_fold, folds.shown, folds.shown.T @ folds.counts
    if not plan.walks_by_fold:
        kept = torch.from_numpy(shown.all(1)).to(group.device, non_blocking=True)[group]
        kept &= sample_rows(problem, labelled.nodes, plan.walk_labels)
        labelled, group = Labelled(labelled.nodes[kept], labelled.labels[kept]), group[kept] % 2
        shown, counts = np.ones((2, 1), bool), counts[:1]
    if plan.size.labels < 10 * problem.num_classes:
        # With an empty group at the end, walks start from all labels, and show the graph's modes.
        shown = np.vstack([shown, shown[:1]])
    options = []
    if plan.size.labels > 1 or guesses is None:
        pairs = count_pairs(problem, folds.probes, labelled, group, len(shown), lengths)
        options.append((moments_of(pairs, shown, shares.pi, counts, seen=shares.ends[-1]), pairs, 1.0))
    if guesses is not None and guesses.pairs is not None:
        options.append((guesses.moments(), guesses.pairs, guesses.delta))
    return max(options, key=lambda option: option[0].clarity)
