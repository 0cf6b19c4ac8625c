"""What a plain step does at a node, between gathering and sending."""

from typing import NamedTuple

from torch import Tensor


class Damping(NamedTuple):
    """A node that has gathered H sends gain·T / (1 + loss·ΣT), with T = H + own + loop·(what it sent last).

    A row holds one or more runs side by side, each as wide as `own`, and ΣT adds up the lanes of one run.

    Attributes:
        own: [any, span], the nodes' own evidence.
        gain: [rows].
        own_row: [rows] int32, each node's row of `own`; None where that has a row for each node.
        fold: [rows] uint8, the run that is blind to a node's own evidence, or the number of runs if none is.
    """

    own: Tensor
    gain: Tensor
    own_row: Tensor | None = None
    fold: Tensor | None = None
    loss: float = 0.0
    loop: float = 0.0
