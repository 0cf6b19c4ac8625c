"""From a fit to every node's answer."""

from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.fit.absent_classes import find_absent
from wmp_torch.fit.pipeline import fit
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.record import Record
from wmp_torch.fit.scoring import decide, decide_again


class Answers(NamedTuple):
    """As in `Result`."""

    pred: Tensor
    proba: Tensor
    given: Tensor
    record: Record


def answer(problem: Problem) -> Answers:
    absent = find_absent(problem)
    fitted = fit(problem if absent is None else absent.narrowed(problem))
    record = Record.of(problem, fitted, absent)
    return with_labels(record, *by_blends(record))


def by_blends(record: Record) -> tuple[Tensor, Tensor]:
    """Classes [n] and probabilities [n, k] of those that were fitted, each node's by the blend for nodes like it."""
    pred, proba = decide(record.scorer, record.reached, record.fit.shares_unreached())
    for remote in record.fit.remote:
        decide_again(remote.scorer, remote.nodes, pred, proba)
    return pred, proba


def with_labels(record: Record, pred: Tensor, proba: Tensor) -> Answers:
    """With all classes, and the trusted labels as they were given."""
    if record.absent is not None:
        proba = record.absent.proba(proba)
        pred = record.absent.pred(pred, proba)
    nodes, labels = record.problem.trusted.on(pred.device)
    pred.index_copy_(0, nodes, labels)
    proba.index_copy_(0, nodes, proba.new_zeros(len(nodes), proba.shape[1]).scatter_(1, labels[:, None], 1.0))
    given = torch.zeros_like(record.reached).index_fill_(0, nodes, True)
    return Answers(pred, proba, given, record)
