"""Direction and types: regression on the labels and degrees in each relation, linear and through a kernel."""

from dataclasses import replace

import numpy as np
import torch

from wmp_torch.fit.columns.surroundings import labels_nearby
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import regress, regress_by_kernel, standardised
from wmp_torch.fit.learners.runs import OutOfFold
from wmp_torch.fit.terms import Finding, Terms, from_tables
from wmp_torch.fit.worth import held_out_gains, spread_for, worth_of


def find(context: Context) -> Finding | None:
    if not (relations := context.work.graph.relations):
        return None
    found = OutOfFold(context.runs)
    gains = []
    for run in context.runs:
        blocks = [standardised(run.work, "labels by relation", labels_nearby(run, relations)), context.design.degrees]
        linear = regress(run, "relations", blocks)
        gains.append(linear.gain)
        found.add(run, "relations", linear.scores)
        curved = regress_by_kernel(run, "relations, kernel", torch.cat(blocks, dim=1).mul_(0.7))
        found.add(run, "relations, kernel", curved.scores)
    gain = float(np.mean(gains))
    finding = from_tables(context, found.tables(), worth=worth_of(gain))

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        spread = spread_for(max(gain, *held_out_gains(context, terms).values()))
        return replace(terms, prior=(0.25 * terms.worth, spread))

    return finding._replace(terms=terms)
