"""The sources of evidence. Each turns a `Context` into terms for the blend, or into None."""

from functools import partial

from wmp_torch.fit.sources import (
    block_flow,
    class_shares,
    community_flow,
    degrees,
    features,
    own_guess,
    potential,
    relations,
    shared_neighbours,
    type_flows,
)
from wmp_torch.fit.terms import Source

_PLAIN: dict[str, Source] = {
    "class shares": class_shares.find,
    "own guess": own_guess.find,
    "community flow": community_flow.find,
    "block-model flow": block_flow.find,
    "potential": potential.find,
    "degrees": degrees.find,
    "shared neighbours": shared_neighbours.find,
}
# A result says what each added to those before it.
SOURCES: dict[str, Source] = _PLAIN | {
    "flows by type": partial(type_flows.find, sources=_PLAIN),
    "direction and types": relations.find,
    "features": features.find,
}
