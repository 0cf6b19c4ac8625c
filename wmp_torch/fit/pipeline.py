"""The whole fit: seeds, plan, sources and blend."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.assessment import Ledger, assess
from wmp_torch.fit.blend import weighted_sum
from wmp_torch.fit.calibration import calibrate
from wmp_torch.fit.decision import Scorer, Smoothing, decide
from wmp_torch.fit.estimates.class_shares import count_classes
from wmp_torch.fit.estimates.degree_model import fit_degree_model
from wmp_torch.fit.estimates.edge_weights import with_useful_weights
from wmp_torch.fit.estimates.structure import estimate_structure
from wmp_torch.fit.folds import draw_folds
from wmp_torch.fit.guesses import read_guesses
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.plan import Size, make_plan
from wmp_torch.fit.priors import outside_evidence
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.seeds import Seeds
from wmp_torch.fit.sources import SOURCES
from wmp_torch.fit.terms import Context, Finding, Propagation, Route
from wmp_torch.fit.trial import gather_trial


class Fitted(NamedTuple):
    """
    Attributes:
        shares: [k] the classes' shares of the nodes.
        route: the flow that counted most.
    """

    pred: Tensor
    proba: Tensor
    reached: Tensor
    energy: Tensor
    shares: Tensor
    spectrum: Spectrum
    route: Route
    heldout: Heldout | None
    delta: float | None
    size: Size
    ledger: Ledger
    scorer: Scorer


def prepare(problem: Problem) -> Context:
    graph, parts = problem.graph, (problem.trusted, problem.validation, problem.guessed)
    counts = graph.total(torch.tensor([len(part.nodes) for part in parts])).tolist()
    size = Size(graph.all_nodes, graph.all_arcs, problem.num_classes, *counts)
    plan = make_plan(size, problem.model is not None, problem.depth)
    folds = draw_folds(problem, plan)
    if graph.weight is not None:
        problem = replace(problem, graph=with_useful_weights(graph, folds.sample))
    seeds = Seeds(problem, folds, None if problem.guesses is None else read_guesses(problem, plan, folds))
    shares = count_classes(problem, plan, seeds)
    structure = estimate_structure(problem, plan, seeds, shares)
    # In a block model the neighbours' degrees say nothing that their classes do not.
    return Context(
        problem, plan, seeds, shares, structure, fit_degree_model(problem, folds, structure.kinds.blocks < 1)
    )


def consult(context: Context) -> dict[str, Finding]:
    return {name: finding for name, source in SOURCES.items() if (finding := source(context)) is not None}


def reached_by(problem: Problem, findings: dict[str, Finding]) -> Tensor:
    marks = [one.informed if one.propagation is None else one.propagation.reached for one in findings.values()]
    reached = reduce(torch.logical_or, (mark for mark in marks if mark is not None))
    return reached if problem.scored is None else reached & problem.scored


def fit(problem: Problem) -> Fitted:
    context = prepare(problem)
    (problem, plan, seeds, shares, structure, *_), findings = context, consult(context)
    terms = [part for finding in findings.values() for part in finding.terms]
    names = {source: [name for part in found.terms for name in part.names] for source, found in findings.items()}
    flows = [finding.propagation for finding in findings.values() if finding.propagation is not None]

    trial, heldout, leading, smoothing = None, None, flows[0], Smoothing(0, shares.counted)
    weights, biases = np.ones(sum(map(len, names.values()))), np.zeros(problem.num_classes)
    found = remote = shares.counted
    if plan.calibrated:
        trial = gather_trial(context, terms)
        calibration = calibrate(context, terms, trial, flows[0])
        (weights, biases, _), smoothing = calibration.blend, calibration.smoothing
        found, remote = calibration.shares, calibration.unreached / calibration.unreached.sum()
        leading = leading_flow(findings, weights, trial.scores)
        heldout = assess(context, trial, calibration, leading)

    scorer = Scorer({name: finding.terms for name, finding in findings.items()}, weights, biases)
    (pred, proba), reached, (nodes, labels) = (
        decide(problem, scorer, smoothing),
        reached_by(problem, findings),
        problem.trusted,
    )
    unreached = (~reached).nonzero()[:, 0]
    pred[unreached], proba[unreached] = int(remote.argmax()), torch.from_numpy(remote).to(proba, non_blocking=True)
    pred[nodes], proba.index_fill_(0, nodes, 0)[nodes, labels] = labels, 1
    noisy = seeds.guesses is not None and problem.guesses is not None and problem.guesses.ndim == 1
    delta = seeds.guesses.delta if seeds.guesses and noisy else problem.delta
    ledger = Ledger(names, trial, seeds.folds.probes, shares.held[-1], smoothing.amount, outside_evidence(terms))
    fitted = torch.from_numpy(found), structure.spectra[-1], leading.route, heldout, delta, plan.size, ledger, scorer
    return Fitted(pred, proba, reached, leading.energy, *fitted)


def leading_flow(findings: dict[str, Finding], weights: np.ndarray, scores: np.ndarray) -> Propagation:
    """The flow whose weighted terms differ most between the classes."""
    sizes, first = [], 0
    for finding in findings.values():
        own = slice(first, first := first + sum(len(part.names) for part in finding.terms))
        if finding.propagation is not None:
            sizes.append((np.ptp(weighted_sum(weights[own], scores[own]), axis=0).sum(), finding.propagation))
    return max(sizes, key=lambda pair: pair[0])[1]
