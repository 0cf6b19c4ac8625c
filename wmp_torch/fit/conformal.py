"""Conformal prediction sets: the classes whose probability reaches a threshold (Sadinle, Lei and Wasserman, 2019)."""

import numpy as np


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does, got {coverage}")


def threshold_for(own: np.ndarray, weight: np.ndarray, coverage: float) -> float:
    """The largest probability that the true class reaches with the chance `coverage`, or 0 if too few labels tell.

    `own` is what m held-out labels got for their own class, and their `weight` has a sum of 1. With equal weights it is
    the ⌈(m + 1)·coverage⌉-th largest. The one more is the new node, which weighs what a label drawn by weight does.
    """
    falling = np.argsort(-own, kind="stable")
    covered = weight[falling].cumsum() / (1 + weight @ weight)
    place = covered.searchsorted(coverage - 1e-9)
    return float(own[falling[place]]) if place < len(own) else 0.0
