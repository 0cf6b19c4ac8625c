"""The formulas that torch, Numba and Triton all run, lane by lane. `lead` is the conductance of the lane's group."""

# Triton evaluates annotations when it compiles, unless they are quoted.
from typing import Any


def message(cavity: "Any", lead: "Any", gain: "Any", loss: "Any") -> Any:
    """What crosses an arc: θ²C′a in a conductance lane and θH′a in a current lane, a = 1 / (1 + (1−θ²)C′)."""
    return gain * cavity / (1 + loss * lead)


def centred(sums: "Any", lead: "Any", shift: "Any", gate: "Any") -> Any:
    """Take the mean current per unit of conductance out of a node's sums."""
    return sums - gate * shift * lead


def squared_belief(totals: "Any", lead: "Any", reach: "Any") -> Any:
    """(H / (1 + C))², in units of the saturation limit."""
    belief = totals * reach / (1 + lead)
    return belief * belief


def saturated(totals: "Any", excess: "Any", current: "Any") -> Any:
    """Divide the current lanes by `excess`."""
    return totals / (1 + current * (excess - 1))
