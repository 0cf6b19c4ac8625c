"""The graph of a job whose tables have been read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from wmp_torch.tables.named import NamedInput
from wmp_torch.tables.options import Options

if TYPE_CHECKING:
    from wmp_torch.graph import Graph


def graph_of(job: NamedInput, options: Options) -> Graph:
    """It takes the place of the job's edges, which are gigabytes on a large file, and is checked against the labels."""
    from wmp_torch.graph import Graph
    from wmp_torch.graph.edge_types import TypeNames
    from wmp_torch.result.summary import suspicion

    graph = Graph(
        job.edge_index,
        job.num_nodes,
        job.weights,
        directed=options.directed,
        edge_type=job.edge_type,
        node_type=job.node_type,
    )
    ids = {place: nodes.text for place, nodes in enumerate(job.kinds.values()) if place}
    graph.type_names = TypeNames(dict(enumerate(job.kinds)), job.edge_names, job.edge_titles, ids)
    del job.edge_index, job.weights, job.edge_type
    pa.default_memory_pool().release_unused()
    if job.labels is not None and job.guesses is None:
        component = graph.components[0].numpy()[: len(job.nodes)]
        unknown = job.labels[: len(job.nodes)] < 0
        linked = np.isin(component[unknown], component[~unknown], kind="table").sum()
        job.notes += suspicion(int(linked), int(unknown.sum()))
    return graph
