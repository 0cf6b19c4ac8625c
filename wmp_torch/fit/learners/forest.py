"""LightGBM's trees as plain arrays, which can be stored, and scored for many rows abreast.

No row walks down a tree. Every split is asked about every row, and rules out the leaves on its other side, as in
QuickScorer (Lucchese and others, 2015). One leaf is then left.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from wmp_torch.native import threads
from wmp_torch.native.jit import kernel

LEAVES = 16
# The powers of 2 up to 2¹⁷ leave different remainders by this, which tell the one leaf that is left.
_MODULUS = 19
# So many rows of all columns stay in the cache while the trees go by.
_BLOCK = 512
# The parts of LightGBM's `decision_type`.
_IS_CATEGORY = 1
_GAP_GOES_LEFT = 2
_HAS_GAPS = 8


class Forest(NamedTuple):
    """Tree t adds to output t mod `outputs`. Its splits are those from `first_split[t]` to the next tree's.

    Attributes:
        column, threshold, gap_goes_left: for each split. A number up to the threshold goes left.
        words: [splits, 2], for a split on categories the range of `bits` that flags those that go left.
        below: [splits, 2], a bit for each leaf on its left, and on its right.
        values: [trees, 19], that of leaf j at 2ʲ mod 19.
    """

    outputs: int
    first_split: ndarray
    column: ndarray
    threshold: ndarray
    gap_goes_left: ndarray
    words: ndarray
    bits: ndarray
    below: ndarray
    values: ndarray

    def __call__(self, columns: ndarray) -> ndarray:
        """[outputs, rows], from float32 `columns` [any, rows]."""
        count = columns.shape[1]
        # The kernel checks no index, and these may come from a file.
        in_range = 0 <= self.column.min(initial=0) <= self.column.max(initial=0) < len(columns)
        assert in_range and self.first_split.max() <= len(self.column)
        scores = np.zeros((self.outputs, count), np.float32)
        bounds = threads.even_bounds(count, count * len(self.column))
        threads.run(_add_trees, bounds, columns, *self[1:], np.empty(count, np.int32), scores)
        return scores


def read_forest(text: str) -> Forest:
    """From LightGBM's `model_to_string`."""

    def field(name: str, dtype: type = np.int64) -> ndarray:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

    leaves = field("num_leaves")
    first_split = np.append(0, (leaves - 1).cumsum())
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)
    kind = field("decision_type")
    threshold = field("threshold", np.float64)
    is_category = kind & _IS_CATEGORY > 0
    # Each tree lists the bounds of its splits' words from 0, in the order of the splits.
    lengths = np.diff(field("cat_boundaries"))
    lengths = lengths[lengths > 0]
    words = np.zeros((len(tree), 2), np.int64)
    words[is_category] = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)

    values = np.zeros((len(leaves), _MODULUS), np.float32)
    of_tree, leaf = np.nonzero(np.arange(LEAVES) < leaves[:, None])
    values[of_tree, (1 << leaf) % _MODULUS] = field("leaf_value", np.float64)
    children = np.stack([field("left_child"), field("right_child")], axis=1)
    return Forest(
        outputs=int(field("num_tree_per_iteration")[0]),
        first_split=first_split,
        column=field("split_feature"),
        threshold=_rounded_down(threshold),
        # Where it saw no gap, LightGBM takes one for 0.
        gap_goes_left=np.where(kind & _HAS_GAPS, kind & _GAP_GOES_LEFT > 0, threshold >= 0),
        words=words,
        bits=field("cat_threshold", np.uint32),
        below=_leaves_below(children, first_split[tree]),
        values=values,
    )


def _rounded_down(values: ndarray) -> ndarray:
    largest = np.finfo(np.float32).max
    nearest = values.clip(-largest, largest).astype(np.float32)
    return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > values)


def _leaves_below(children: ndarray, first: ndarray) -> ndarray:
    """A child is a split's number from the `first` of its tree, or the complement of a leaf's."""
    is_leaf = children < 0
    own = np.where(is_leaf, 1 << np.where(is_leaf, ~children, 0), 0).astype(np.int32)
    splits = np.where(is_leaf, 0, children + first[:, None])
    below = own
    for _ in range(LEAVES - 2):
        below = np.where(is_leaf, own, (below[:, 0] | below[:, 1])[splits])
    return below


@kernel()
def _add_trees(
    start: int, stop: int, columns: ndarray, first_split: ndarray, column: ndarray, threshold: ndarray,
    gap_goes_left: ndarray, words: ndarray, bits: ndarray, below: ndarray, values: ndarray, ruled_out: ndarray,
    scores: ndarray,
) -> None:  # fmt: skip
    for first in range(start, stop, _BLOCK):
        last = min(first + _BLOCK, stop)
        out = ruled_out[first:last]
        for tree in range(len(values)):
            out[:] = 0
            for split in range(first_split[tree], first_split[tree + 1]):
                cells = columns[column[split], first:last]
                limit = threshold[split]
                left = below[split, 0]
                right = below[split, 1]
                if words[split, 1]:
                    flags = bits[words[split, 0] : words[split, 1]]
                    for row in range(len(out)):
                        code = int(cells[row]) if 0 <= cells[row] < 32 * len(flags) else -1
                        out[row] |= right if code >= 0 and flags[code >> 5] >> (code & 31) & 1 else left
                elif gap_goes_left[split]:
                    for row in range(len(out)):
                        out[row] |= left if cells[row] > limit else right
                else:
                    for row in range(len(out)):
                        out[row] |= right if cells[row] <= limit else left
            every = np.uint32((2 << first_split[tree + 1] - first_split[tree]) - 1)
            sums = scores[tree % len(scores), first:last]
            leaves = values[tree]
            for row in range(len(out)):
                sums[row] += leaves[np.uint32(every ^ np.uint32(out[row])) % np.uint32(_MODULUS)]
