"""The terms of a ranking beyond plain links. Each is a table [n], with a positive's row from a fit without it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.columns.surroundings import degree_in, mean_around
from wmp_torch.fit.learners.ridge import standardised
from wmp_torch.fit.positives.background import Background
from wmp_torch.fit.positives.contrast import across_columns, along_each_column, contrast
from wmp_torch.fit.positives.known import ALL, LANES, Known
from wmp_torch.fit.positives.links import LinkScores
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import Relation

# So few types of edge each get walks of their own, and so few relations each get terms of their own.
_FEW_TYPES = 4
_FEW_RELATIONS = 4
# More columns than this are an embedding, in which curves find nothing.
_FEW_COLUMNS = 64


def variants_of(graph: Graph) -> list[Graph]:
    """Each type of edge alone, and the graph without weights, so that a useless type or weight drowns nothing."""
    variants = list(graph.by_type) if 1 < graph.type_count <= _FEW_TYPES else []
    return variants if graph.weight is None else [*variants, graph.with_weight(None)]


def other_walks(work: Workspace, background: Background, on_variants: list[LinkScores]) -> Iterator[Tensor]:
    """The walks on the graph's variants, and then the positives one step along each relation, and along and back."""
    graph = work.graph
    for scores in on_variants:
        yield scores.by_walks
    nearby = [term for relation in graph.relations for term in _nearby(work, background.known, relation)]
    if len(graph.relations) <= _FEW_RELATIONS:
        yield from nearby
    else:
        yield contrast(background, torch.stack(nearby, dim=1))


def degree_terms(design: Design, background: Background) -> Iterator[Tensor]:
    """A line and a curve in the numbers of links in each relation, and in the neighbours' means of those."""
    if design.work.graph.relations:
        yield contrast(background, design.degrees)
        yield contrast(background, design.degrees, across_columns(design.degrees))


def _nearby(work: Workspace, known: Known, relation: Relation) -> Iterator[Tensor]:
    """Log-densities over their means, as the walks' are. A neighbour that few share says more."""
    start = known.seen.new_zeros(len(known.listed), LANES).index_copy_(0, known.positives, known.seen)
    degree = degree_in(work, relation.arcs)
    reverse_degree = degree_in(work, relation.reverse)
    along = work.neighbour_sum(start, relation.arcs) / (degree + 1)
    norm = (degree + 1).rsqrt_()
    halfway = work.neighbour_sum(start.mul_(norm), relation.reverse).div_(reverse_degree + 1)
    back = work.neighbour_sum(halfway, relation.arcs).mul_(norm)
    for density in (along, back):
        density *= known.seen[:, ALL].sum() / known.seen.sum(0).clamp(min=1e-9)
        table = known.out_of_fold(density, density.new_empty(len(density)))
        yield table.div_(known.listed.float() @ table / known.listed_count + 1e-12).log1p_()


def feature_terms(design: Design, background: Background) -> Iterator[Tensor]:
    """Lines in a node's own features and in those around it; and curves, where they are a table."""
    if design.x is None:
        return
    for own, diffused, around in zip(design.own, design.diffused, design.around(), strict=True):
        yield contrast(background, own)
        yield contrast(background, diffused)
        yield contrast(background, torch.cat([own.half(), *around], dim=1))
    if design.table is None or design.table.scaled.shape[1] > _FEW_COLUMNS:
        return
    work = design.work
    own = design.table.scaled
    further_out = standardised(work, "further out", design.around_for_trees.float())
    yield contrast(background, torch.cat([own, further_out], dim=1))
    with_around = standardised(work, "around", torch.cat([own, mean_around(work, own), design.degrees / 2], dim=1))
    for block in (own, with_around):
        yield contrast(background, block, along_each_column(block))
        yield contrast(background, block, across_columns(block))
