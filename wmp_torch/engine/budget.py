"""Whether a job fits in memory with arc state, without it, or not at all."""

import torch

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine.layout import Layout
from wmp_torch.native import memory

# Below this many bytes, asking for the free memory is not worth its time.
_ALWAYS_FITS = 1 << 27
# Tables that the caller is going to need beside ours, for scores and probabilities.
_SPARE_TABLES = 2
_USABLE_SHARE = 0.85
_USUAL_DEPTH = 8
# What a graph keeps for each arc and each node, and the least that an arc takes while the graph is built.
_ARC_BYTES, _NODE_BYTES, _BUILD_BYTES = 4, 24, 14
# Of many targets: the most lanes at a time, the largest table that stays in the cache, and the tables of a fit.
_WIDEST_SLICE = 64
_CACHED_BYTES = 4 << 20
_TABLES_OF_A_SLICE = 32
_TABLES_OF_ALL_TARGETS = 8
_COLUMNS_BESIDE_TARGETS = 256
# What a ranking keeps for each node.
_RANKING_BYTES = 32


def slot_arrays(depth: int) -> int:
    """The last two steps' messages are never read again."""
    return min(2, max(0, depth - 2))


def needs(table_rows: int, slots: int, row_bytes: int, depth: int) -> tuple[int, int]:
    """The bytes that a recursion takes with arc state, and with replay."""
    stored = (2 + _SPARE_TABLES) * table_rows + slot_arrays(depth) * slots
    return stored * row_bytes, (depth + 1 + _SPARE_TABLES) * table_rows * row_bytes


def must_replay(stored: int, replayed: int, depth: int, device: torch.device) -> bool:
    """Choose between two `needs`, or raise a MemoryError if neither fits."""
    if stored < _ALWAYS_FITS:
        return False
    free = memory.available(device)
    if stored <= _USABLE_SHARE * free:
        return False
    if min(stored, replayed) > free:
        raise MemoryError(
            f"this job needs {min(stored, replayed) / 1e9:,.2f} GB or more at depth {depth}, and {free / 1e9:,.2f} GB "
            f"are free on {device}: lower the depth, or spread the graph over more devices or machines with "
            "wmp.distributed.classify or torchrun -m wmp_torch classify"
        )
    return replayed < stored


def plain_need(table_rows: int, span: int, runs: int) -> int:
    """The bytes that the plain flow takes: two tables of all runs, six readings, and the probabilities."""
    return 4 * table_rows * span * (2 * runs + 7)


def check_plain_flow(table_rows: int, span: int, runs: int, depth: int, device: torch.device) -> None:
    need = plain_need(table_rows, span, runs)
    must_replay(need, need, depth, device)


def target_slices(rows: int, targets: int, regressions: int, device: torch.device) -> list[slice]:
    """Cut many targets into even slices, as wide as memory allows."""
    per_lane = 4 * rows * (_TABLES_OF_A_SLICE + regressions)
    lanes = _WIDEST_SLICE
    if per_lane * lanes >= _ALWAYS_FITS:
        free = memory.available(device)
        while lanes > 2 and per_lane * lanes > _USABLE_SHARE * free:
            lanes //= 2
    return _even_slices(targets, lanes)


def cached_slices(rows: int, targets: int, device: torch.device) -> list[slice]:
    """Cut a slice again for the passes over the edges, where a CPU's cache would not hold its table."""
    is_large = device.type == "cpu" and 4 * rows * _WIDEST_SLICE > _CACHED_BYTES
    return _even_slices(targets, _WIDEST_SLICE // 2 if is_large else _WIDEST_SLICE)


def _even_slices(targets: int, lanes: int) -> list[slice]:
    """A slice takes one lane more than it has targets."""
    count = -(-targets // (lanes - 1))
    return [slice(targets * number // count, targets * (number + 1) // count) for number in range(count)]


def check_targets(rows: int, targets: int, device: torch.device) -> None:
    """Refuse so many targets that the tables which hold all of them cannot fit."""
    needed = 4 * rows * (_TABLES_OF_ALL_TARGETS * targets + _COLUMNS_BESIDE_TARGETS)
    _check_fits(needed, device, f"{targets:,} targets on {rows:,} nodes", "pass fewer at a time")


def check_sets(rows: int, sets: int, device: torch.device) -> None:
    """Refuse so many sets that their rankings cannot fit."""
    _check_fits(_RANKING_BYTES * rows * sets, device, f"{sets:,} rankings of {rows:,} nodes", "pass fewer at a time")


def check_features(rows: int, columns: int, device: torch.device) -> None:
    """Refuse features whose models cannot fit: at most seven tables of their components, and the trees' columns."""
    needed = 4 * rows * (7 * min(columns, 256) + 700)
    advice = "pass fewer columns, or spread the graph over more devices or machines with wmp.distributed.classify"
    _check_fits(needed, device, "these features", advice)


def _check_fits(needed: int, device: torch.device, things: str, advice: str) -> None:
    if needed >= _ALWAYS_FITS and needed > (free := memory.available(device)):
        sizes = f"about {needed / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB are free on {device}"
        raise MemoryError(f"{things} need {sizes}: {advice}")


def check_job(
    table_rows: int,
    arcs: int,
    device: torch.device,
    *,
    built: bool,
    validated: bool,
    num_classes: int,
    model: BlockModel | None,
    depth: int | None,
    **_: object,
) -> None:
    """Refuse, before the graph is `built` or anything is fitted, a job whose narrowest flow cannot fit."""
    if arcs * num_classes + table_rows * num_classes * 16 < _ALWAYS_FITS // 32:
        return
    # To a given depth, a fit takes a second run beside the answer's, which is blind to the labels that judge it.
    layout = Layout.for_blocks([num_classes - 1], runs=1 if validated or depth is None else 2)
    if model is not None:
        layout = Layout.for_theta(model.spectrum.theta[None].numpy())
    depth = depth or _USUAL_DEPTH
    graph = 0 if built else _ARC_BYTES * arcs + _NODE_BYTES * table_rows
    build = 0 if built else _BUILD_BYTES * arcs
    stored, replayed = needs(table_rows, arcs, 4 * layout.width, depth)
    if model is None:
        replayed = min(replayed, plain_need(table_rows, layout.span, layout.width // layout.span))
    must_replay(max(build, graph + stored), max(build, graph + replayed), depth, device)
