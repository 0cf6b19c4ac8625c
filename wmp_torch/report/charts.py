"""The report's two line charts, as positions from 0 to 1 that the template draws in SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MOST_BINS = 10
FEWEST_IN_A_BIN = 15


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    title: str
    chosen: bool = False
    error: float = 0.0


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    diagonal: bool = False


def depth_chart(accuracy_by_depth: Mapping[int, float], chosen: int) -> Chart | None:
    if not accuracy_by_depth:
        return None
    depths, accuracies = zip(*sorted(accuracy_by_depth.items()), strict=True)
    low, high, y_ticks = _percent_axis(min(accuracies), max(accuracies))
    xs = [(depth - depths[0] + 0.5) / (depths[-1] - depths[0] + 1) for depth in depths]
    points = [
        Point(x, (accuracy - low) / (high - low), f"depth {depth}: {accuracy:.1%}", depth == chosen)
        for x, depth, accuracy in zip(xs, depths, accuracies, strict=True)
    ]
    return Chart(points, list(zip(xs, map(str, depths), strict=True))[:: math.ceil(len(depths) / 12)], y_ticks)


def calibration_bins(confidence: np.ndarray, right: np.ndarray) -> list[tuple[float, float, int]]:
    """Mean stated probability, share right and count, in bins of equal size. Equal probabilities share a bin."""
    count = int(np.clip(len(right) // FEWEST_IN_A_BIN, 1, MOST_BINS))
    bins = np.searchsorted(np.quantile(confidence, np.arange(1, count) / count), confidence)
    members = (bins == i for i in np.unique(bins))
    return [(float(confidence[each].mean()), float(right[each].mean()), int(each.sum())) for each in members]


def calibration_chart(confidence: np.ndarray, right: np.ndarray) -> Chart:
    bins = calibration_bins(confidence, right)
    errors = [math.sqrt(stated * (1 - stated) / count) for stated, _, count in bins]
    lowest = min(min(stated, share - error) for (stated, share, _), error in zip(bins, errors, strict=True))
    low, high, ticks = _percent_axis(max(lowest, 0), 1)
    span = high - low
    points = [
        Point((p - low) / span, (share - low) / span, f"{n:,} nodes: {p:.1%} stated, {share:.1%} right", error=e / span)
        for (p, share, n), e in zip(bins, errors, strict=True)
    ]
    return Chart(points, ticks, ticks, diagonal=True)


def _percent_axis(smallest: float, largest: float) -> tuple[float, float, list[tuple[float, str]]]:
    step = next(step for step in (1, 2, 5, 10, 20) if 100 * (largest - smallest) <= 6 * step)
    high = max(math.ceil(100 * largest / step - 1e-9), 1)
    low = min(math.floor(100 * smallest / step), high - 1)
    ticks = [((i - low) / (high - low), f"{i * step}%") for i in range(low, high + 1)]
    return low * step / 100, high * step / 100, ticks
