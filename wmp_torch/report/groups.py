"""Which nodes of a list are linked to each other: directly, or by a node of another kind, such as a device."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from wmp_torch.result.naming import Names

_MOST_NAMED = 4


class Group(NamedTuple):
    """The `places` of some nodes in the list, and their `ties` in words."""

    places: list[int]
    ties: str


def linked_groups(names: Names, rows: np.ndarray) -> list[Group]:
    """In the order of their first nodes. A node that is linked to no other is a group of its own."""
    graph = names.graph
    slots, owners = graph.arcs.slots_of(torch.from_numpy(rows).to(graph.device))
    owner = owners.cpu().numpy()
    neighbour = graph.col[slots].cpu().numpy()
    nodes, numbers = np.unique(np.concatenate([rows, neighbour]), return_inverse=True)
    own, theirs = np.split(numbers, [len(rows)])
    is_direct = np.isin(theirs, own)
    sharers = np.bincount(theirs, minlength=len(nodes))
    is_shared = (sharers[theirs] > 1) & (names.node_type[neighbour] != names.node_type[rows[owner]]) & ~is_direct
    ties = is_direct | is_shared
    matrix = sp.csr_array((np.ones(ties.sum()), (own[owner[ties]], theirs[ties])), (len(nodes), len(nodes)))
    component = connected_components(matrix, directed=False)[1]

    groups = []
    for number in dict.fromkeys(component[own].tolist()):
        inside = component[theirs] == number
        shared = np.unique(theirs[inside & is_shared])
        shared = nodes[shared[np.argsort(-sharers[shared], kind="stable")]]
        phrases = ["link to each other"] * bool((inside & is_direct).any())
        if len(shared):
            more = f" and {len(shared) - _MOST_NAMED} more" * (len(shared) > _MOST_NAMED)
            phrases.append(f"are tied by {', '.join(map(names.node, shared[:_MOST_NAMED].tolist()))}{more}")
        groups.append(Group(np.flatnonzero(component[own] == number).tolist(), ", and ".join(phrases)))
    return groups
