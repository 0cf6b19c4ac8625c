"""An explanation as one line of plain words."""

from wmp_torch.result.explain import Explanation

_LINKS = "links to known nodes"
_PLAIN = {
    "class shares": "class sizes",
    "own guess": "its own guess",
    "degrees": "numbers of links",
    "direction and types": "directions and types of links",
    "features": "attributes",
    "surroundings": "its neighbours' links and attributes",
} | dict.fromkeys(("proximity", "community flow", "block-model flow", "potential", "flows by type"), _LINKS)
# A source or a label with a smaller share is left out.
_NOTABLE, MOST_NAMED = 0.05, 3


def plain_sources(explanation: Explanation) -> dict[str, float]:
    """The flows count as one, and the largest comes first."""
    shares: dict[str, float] = {}
    for source, share in explanation.sources.items():
        shares[_PLAIN.get(source, source)] = shares.get(_PLAIN.get(source, source), 0) + share
    size = sum(map(abs, shares.values())) or 1
    return {
        name: shares[name] / size
        for name in sorted(shares, key=lambda name: -shares[name])
        if abs(shares[name]) >= _NOTABLE * size
    }


def in_words(explanation: Explanation, with_classes: bool) -> str:
    """As in "links to known nodes 80% (ann, bob); numbers of links 20%"."""
    by_class: dict[str, list[str]] = {}
    for one in (one for one in explanation[:MOST_NAMED] if one.weight > 0):
        by_class.setdefault(f"{one.label}: " * with_classes, []).append(str(one.node))
    named = [label + ", ".join(nodes) for label, nodes in by_class.items()]
    parts = []
    for name, share in plain_sources(explanation).items():
        labels = f" ({'; '.join(named)})" if name == _LINKS and share > 0 and named else ""
        parts.append(f"{name} {share:.0%}{labels}" if share > 0 else f"against: {name} {-share:.0%}")
    return "; ".join(parts)
