"""Runs the flows that a problem calls for, and collects every channel of class scores."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit import blend, flows
from wmp_torch.fit.census import Census
from wmp_torch.fit.degrees import fit_degrees, given_degrees
from wmp_torch.fit.flows import Channel, Flow
from wmp_torch.fit.folds import Folds, is_large, sample_rows
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.moments import fit_spectra, moments_of
from wmp_torch.fit.polish import polish
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.walks import Walks, count_walks

# A mean θ above which a clustered graph needs no block flow, and a least θ above which its first steps will do.
_ASSORTATIVE, _DISASSORTATIVE = 0.45, -0.15
# The SNR from which one step of polish does nearly all that polish can.
_EASY = 2.5
_POLISH = 6
# Walks start from two halves of a sample of the labels, where each group's own would take more floats than this.
_WALK_LABELS, _WALK_FLOATS = 200_000, 1_000_000


class Collected(NamedTuple):
    """
    Attributes:
        odds: of the kinds of graph in `blend`; −∞ for one whose flow was not run.
        spectrum: the K that was given or fitted.
    """

    channels: list[Channel]
    community: Flow | None
    block: Flow | None
    odds: np.ndarray
    spectrum: Spectrum


def collect(problem: Problem, folds: Folds, census: Census, guesses: Guesses | None) -> Collected:
    graph, large, model = problem.graph, is_large(problem.graph), problem.model
    if model is None:
        spectra, walks = _fit_spectra(problem, folds, census, guesses)
        branching, tree_like = walks.branching, walks.tree_like
    else:
        spectra, branching, tree_like = [model.spectrum] * folds.runs, model.branching, True
    theta = spectra[-1].theta.numpy()
    snr = branching * theta[0] ** 2
    block_like = tree_like and snr > 1
    odds = np.zeros(4) if model else blend.prior_odds(walks.lean, block_like, len(folds.labels))
    # A large graph has time for one deep flow, unless it is unclear which.
    blocks_alone = model is not None or (large and block_like)
    no_blocks = not blocks_alone and (walks.clustered(theta) or (large and snr <= 1))
    # In a block model the neighbours' degrees say nothing that their classes do not.
    degrees = given_degrees(graph, model, folds.runs) if model else fit_degrees(problem, folds, around=not block_like)

    community, block = None if blocks_alone else flows.community_flow(problem, folds, census, guesses), None
    if blocks_alone:
        odds[[blend.COMMUNITIES, blend.ROLES, blend.NOISE]] = -np.inf
    if no_blocks and theta.mean() > _ASSORTATIVE:
        odds[blend.BLOCKS] = -np.inf
    elif no_blocks and large and theta.min() > _DISASSORTATIVE:
        odds[blend.BLOCKS] = -np.inf
        depth = min(flows.NEAR, problem.depth or flows.NEAR)
        block = flows.block_flow(problem, folds, guesses, spectra, depth, None, near=True)
    else:
        share = (folds.counts.sum() + (0 if guesses is None else guesses.count * guesses.delta**2)) / graph.all_nodes
        depth = problem.depth or flows.block_depth(graph, spectra[-1], branching, tree_like, share)
        steps = _POLISH if not large else 1 if snr > _EASY else 3
        refine = partial(polish, problem, folds, census, guesses, degrees, spectra, steps)
        block = flows.block_flow(problem, folds, guesses, spectra, depth, refine, near=not blocks_alone)

    held = folds.held
    channels = [channel for flow in (community, block) if flow for channel in flow.channels]
    slopes = degrees.slopes[-1].T
    channels.append(
        Channel(("degrees",), degrees.of(held.rows, held.runs).T[None], degrees.traits, lambda rows: [slopes @ rows.T])
    )
    if guesses is not None:
        table = guesses.log_likelihood
        channels.append(
            Channel(("guess",), table[guesses.index[held.rows]].T[None], guesses.index, lambda rows: [table[rows].T])
        )
    return Collected(channels, community, block, odds, spectra[-1])


def _fit_spectra(
    problem: Problem, folds: Folds, census: Census, guesses: Guesses | None
) -> tuple[list[Spectrum], Walks]:
    """K for each run, from the trusted labels that it sees, or from the guesses if they show it more clearly."""
    (nodes, labels), group, shown, count = problem.trusted, folds.label_group, folds.shown, int(folds.counts.sum())
    counts = shown.T @ folds.counts.sum(1)
    graph = problem.graph
    if is_large(graph) or (folds.runs <= 2 and graph.all_nodes * problem.num_classes > _WALK_FLOATS):
        # One K serves all runs, from two halves of the labels that none is blind to.
        kept = torch.from_numpy(shown.all(1)).to(group.device)[group]
        kept &= sample_rows(problem, nodes, _WALK_LABELS)
        nodes, labels, group = nodes[kept], labels[kept], group[kept] % 2
        shown, counts = np.ones((2, 1), bool), np.minimum(counts[:1], _WALK_LABELS)
    options = []
    if count > 1 or guesses is None:
        walks = count_walks(problem, nodes, labels, group, len(shown), min(count, _WALK_LABELS))
        options.append((moments_of(walks, shown, census.pi, counts, seen=census.ends[-1]), walks, 1.0))
    if guesses is not None:
        options.append((guesses.moments(), guesses.walks, guesses.delta))
    moments, walks, delta = max(options, key=lambda option: option[0].clarity)
    spectra = fit_spectra(moments, walks.lean, delta)
    return spectra * (folds.runs // len(spectra)), walks
