"""Direction and types: regression on the labels and degrees in each relation, linear and through a kernel."""

import torch

from wmp_torch.fit.context import Context
from wmp_torch.fit.estimates.ridge import kernel_columns, regress, standardised
from wmp_torch.fit.estimates.surroundings import degrees_nearby, labels_nearby
from wmp_torch.fit.terms import Finding, from_tables


def find(context: Context) -> Finding | None:
    work = context.work
    if not (relations := work.graph.relations):
        return None
    nearby = standardised(work, labels_nearby(context, relations))
    degrees = standardised(work, degrees_nearby(work, relations))
    linear = regress(context, [nearby, degrees])
    curved = regress(context, [kernel_columns(context, torch.cat([nearby, degrees], dim=1).mul_(0.7))])
    tables = {"relations": linear.scores, "relations, kernel": curved.scores}
    return from_tables(context, tables, prior=(0.25 * linear.worth, 0.35), worth=linear.worth)
