"""Direction and types: regression on the labels and degrees in each relation, linear and through a kernel."""

import numpy as np
import torch

from wmp_torch.fit.columns.surroundings import labels_nearby
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import regress, regress_by_kernel, standardised, worth_of
from wmp_torch.fit.learners.runs import OutOfFold
from wmp_torch.fit.terms import Finding, from_tables


def find(context: Context) -> Finding | None:
    work = context.work
    if not (relations := work.graph.relations):
        return None
    found = OutOfFold(context.runs)
    gains = []
    for run in context.runs:
        blocks = [standardised(work, labels_nearby(run, relations)), context.design.degrees]
        linear = regress(run, blocks)
        gains.append(linear.gain)
        found.add(run, "relations", linear.scores)
        found.add(run, "relations, kernel", regress_by_kernel(run, torch.cat(blocks, dim=1).mul_(0.7)).scores)
    worth = worth_of(float(np.mean(gains)))
    return from_tables(context, found.tables(), prior=(0.25 * worth, 0.35), worth=worth)
