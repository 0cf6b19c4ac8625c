"""Split conformal prediction sets: the classes whose probability reaches a threshold (Sadinle, Lei and Wasserman, 2019)."""

import numpy as np

from wmp_torch.fit.metrics import Heldout


def threshold_for(heldout: Heldout | None, coverage: float) -> float:
    """The largest that the true class reaches with the chance `coverage`, or 0 if the labels are too few to tell.

    With m equal weights it is the ⌈(m + 1)·coverage⌉-th largest probability of a held-out label's own class. The one
    more is the new node, which weighs what a label does that is drawn by its weight.
    """
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does, got {coverage}")
    if heldout is None:
        return 0.0
    own = heldout.proba.numpy()[np.arange(heldout.count), heldout.labels.numpy()]
    weight = heldout.weight.numpy()
    falling = np.argsort(-own, kind="stable")
    covered = weight[falling].cumsum() / (1 + weight @ weight)
    place = covered.searchsorted(coverage - 1e-9)
    return float(own[falling[place]]) if place < heldout.count else 0.0
