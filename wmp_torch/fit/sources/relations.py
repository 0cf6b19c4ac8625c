"""Direction and types: regression on the labels and degrees in each relation, linear and through a kernel."""

import torch

from wmp_torch.fit.estimates.ridge import kernel_columns, regress, standardised
from wmp_torch.fit.estimates.surroundings import degrees_nearby, labels_nearby
from wmp_torch.fit.terms import Context, Finding


def find(context: Context) -> Finding | None:
    problem, graph = context.problem, context.problem.graph
    if not (relations := graph.relations):
        return None
    nearby, degrees = (standardised(graph, columns(problem, relations)) for columns in (labels_nearby, degrees_nearby))
    linear = regress(context, [nearby, degrees])
    curved = regress(context, [kernel_columns(context, torch.cat([nearby, degrees], dim=1).mul_(0.7))])
    fits, outside = {"relations": linear, "relations, kernel": curved}, (linear.worth, "relations")
    return Finding([fit.terms(context, name, (0.15, 0.35), outside) for name, fit in fits.items()])
