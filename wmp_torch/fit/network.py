"""The small networks that were trained beforehand: dense layers with SiLU between them."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

# Each is a weight and a bias.
Layers = Sequence[tuple[np.ndarray, np.ndarray]]
# Statistics are held to this size, so that no graph lies far from those that a network has seen.
LARGEST_INPUT = 4


def run_layers(layers: Layers, values: np.ndarray) -> np.ndarray:
    for weight, bias in layers[:-1]:
        values = np.einsum("oi,...i->...o", weight, values) + bias
        values *= 0.5 + 0.5 * np.tanh(0.5 * values)
    weight, bias = layers[-1]
    return np.einsum("oi,...i->...o", weight, values) + bias


def as_stored(layers: Layers) -> dict[str, Any]:
    arrays = {}
    for number, (weight, bias) in enumerate(layers):
        arrays[f"weight{number}"] = weight.astype(np.float16)
        arrays[f"bias{number}"] = bias.astype(np.float32)
    return arrays


def stored_layers(arrays: Mapping[str, np.ndarray]) -> Layers:
    count = sum(name.startswith("weight") for name in arrays)
    return [(arrays[f"weight{number}"].astype(np.float32), arrays[f"bias{number}"]) for number in range(count)]


@cache
def load_layers(path: Path) -> Layers:
    with np.load(path, allow_pickle=False) as stored:
        return stored_layers(stored)
