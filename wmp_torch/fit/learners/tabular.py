"""Brings a run's labelled rows to the learners that work on the host, and their scores back to every node."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from wmp_torch.fit.learners.logistic import fit_logistic
from wmp_torch.fit.learners.runs import Run
from wmp_torch.fit.learners.trees import Examples, Trees, fit_trees
from wmp_torch.fit.workspace import Request


def logistic(run: Run, columns: Tensor) -> Tensor:
    rows = run.work.read(Request(columns, run.sample.nodes))[0]
    return fit_logistic(rows, run.sample.labels, len(run.counts))(columns)


def boosted(
    runs: Sequence[Run], blocks: Sequence[Sequence[Tensor]], categories: Sequence[int], smooth: bool
) -> Iterator[tuple[Run, Trees, Tensor]]:
    """Each run with its trees and their scores, on its own `blocks` of columns. Nothing if no label is held out."""
    if not len(runs[0].blind.nodes):
        return
    examples = [_examples(run, own) for run, own in zip(runs, blocks, strict=True)]
    for run, own, trees in zip(runs, blocks, fit_trees(examples, len(runs[0].counts), categories, smooth), strict=True):
        yield run, trees, trees(own)


def _examples(run: Run, blocks: Sequence[Tensor]) -> Examples:
    nodes = np.concatenate([run.sample.nodes, run.blind.nodes])
    rows = np.concatenate(run.work.read(*(Request(block, nodes) for block in blocks)), axis=1)
    count = len(run.sample.nodes)
    return Examples(rows[:count], run.sample.labels, rows[count:], run.blind.labels)
