# mypy: disable-error-code="no-untyped-def"
"""The Triton kernels of the fused step. A tile's last axis is one group of lanes, and offsets have 64 bits."""

import types

import triton
import triton.language as tl

from wmp_torch.engine import arithmetic


def shared(formula):
    """A formula of `arithmetic` for Triton, whose interpreter looks for `tl` among a function's globals."""
    return triton.jit(types.FunctionType(formula.__code__, {"tl": tl, "__name__": formula.__module__}))


_message, _centred = shared(arithmetic.message), shared(arithmetic.centred)
_squared_belief, _saturated = shared(arithmetic.squared_belief), shared(arithmetic.saturated)


@triton.jit
def leaders(tile, GROUP: tl.constexpr):
    """The first lane of each group of a tile with three axes."""
    return tl.sum(tl.where(tl.arange(0, GROUP)[None, None, :] == 0, tile, 0), axis=2, keep_dims=True)


@triton.jit(do_not_specialize=["segments", "pieces", "table_rows", "exchanges"])
def pull(
    starts, lengths, rows, col, weight_in, weight_out, gains, losses, theirs, ours, slots, out, partial,
    segments, pieces, table_rows, exchanges,
    WIDTH: tl.constexpr, GROUP: tl.constexpr, ITEMS: tl.constexpr, SLOTS: tl.constexpr,
    WEIGHTED: tl.constexpr, REPLAY: tl.constexpr, LATE: tl.constexpr, READ: tl.constexpr, WRITE: tl.constexpr,
    PLAIN: tl.constexpr,
):  # fmt: skip
    """An item is one group of lanes of one segment, and takes SLOTS slots at a time. A PLAIN one only adds them up.

    A row of the tile is what one thread loads at once. With any other shape, Triton takes each neighbour's id
    through shared memory.
    """
    VECTOR: tl.constexpr = 2 if GROUP == 2 else 4
    PARTS: tl.constexpr = GROUP // VECTOR
    thread = tl.arange(0, ITEMS * SLOTS * PARTS)[:, None]
    item, place = tl.program_id(0).to(tl.int64) * ITEMS + thread // (SLOTS * PARTS), thread // PARTS % SLOTS
    segment = item // (WIDTH // GROUP)
    lane = (item % (WIDTH // GROUP)).to(tl.int32) * GROUP + thread % PARTS * VECTOR + tl.arange(0, VECTOR)[None, :]
    real = segment < segments
    slot = tl.load(starts + segment, real, 0) + place
    left = tl.load(lengths + segment, real, 0) - place
    own_offset = tl.load(rows + segment, real, 0).to(tl.int64) * WIDTH + lane
    if PLAIN:
        gain = tl.full(lane.shape, 1, theirs.dtype.element_ty)
    else:
        gain = tl.load(gains + lane)
        loss = tl.load(losses + lane)
    if not LATE:
        own = tl.load(ours + own_offset, real, 0)
    total = tl.zeros_like(gain)
    longest = tl.max(left)
    upcoming = tl.load(col + slot, left > 0, 0)
    done = 0
    while done < longest:
        live, neighbour = done < left, upcoming.to(tl.int64) * WIDTH + lane
        upcoming = tl.load(col + slot + SLOTS, done + SLOTS < left, 0)
        sender = tl.load(theirs + neighbour, live, 0)
        inward, outward = gain, gain
        if WEIGHTED:
            inward = gain * tl.load(weight_in + slot, live, 0)
            outward = gain * tl.load(weight_out + slot, live, 0)
        message = tl.zeros_like(total)
        if READ:
            message = tl.load(slots + slot * WIDTH + lane, live, 0, eviction_policy="evict_first")
        if not LATE:
            message = _send(own - message, outward, loss, GROUP)
        message = sender * inward if PLAIN else _send(sender - message, inward, loss, GROUP)
        if REPLAY:
            turn = 1
            while turn < exchanges:
                table = table_rows.to(tl.int64) * WIDTH
                cavity = tl.load(ours + (turn - LATE) * table + own_offset, real, 0) - message
                message = _send(cavity, outward, loss, GROUP)
                message = _send(tl.load(theirs + turn * table + neighbour, live, 0) - message, inward, loss, GROUP)
                turn += 1
        if WRITE:
            tl.store(slots + slot * WIDTH + lane, message, live, eviction_policy="evict_first")
        total += tl.where(live, message, 0)
        done += SLOTS
        slot += SLOTS
    by_item = tl.reshape(total, (ITEMS, SLOTS, GROUP))
    sums = tl.reshape(tl.broadcast_to(tl.sum(by_item, axis=1, keep_dims=True), by_item.shape), total.shape)
    first = real & (place == 0)
    tl.store(partial + segment * WIDTH + lane, sums, first & (segment < pieces))
    tl.store(out + own_offset, sums, first & (segment >= pieces))


@triton.jit
def _send(cavity, gain, loss, GROUP: tl.constexpr):
    groups = tl.reshape(cavity, (cavity.numel // GROUP, 1, GROUP))
    lead = tl.reshape(tl.broadcast_to(leaders(groups, GROUP), groups.shape), cavity.shape)
    return _message(cavity, lead, gain, loss)


@triton.jit
def join_hubs(hubs, hubptr, partial, out, WIDTH: tl.constexpr, PIECES: tl.constexpr, LANES: tl.constexpr):
    hub = tl.program_id(0)
    lane = tl.program_id(1) * LANES + tl.arange(0, LANES)
    first, end = tl.load(hubptr + hub), tl.load(hubptr + hub + 1)
    total = tl.zeros((PIECES, LANES), out.dtype.element_ty)
    while first < end:
        piece = first + tl.arange(0, PIECES)[:, None]
        total += tl.load(partial + piece * WIDTH + lane[None, :], piece < end, 0)
        first += PIECES
    tl.store(out + tl.load(hubs + hub).to(tl.int64) * WIDTH + lane, tl.sum(total, axis=0))


@triton.jit(do_not_specialize=["rows"])
def damp(
    out, table, reading, own, gains, index, fold, loss, loop, rows,
    SPAN: tl.constexpr, RUNS: tl.constexpr, LANES: tl.constexpr, ROWS: tl.constexpr,
    LOOP: tl.constexpr, READ: tl.constexpr, INDEXED: tl.constexpr, FOLDED: tl.constexpr,
):  # fmt: skip
    """The plain step's pass over the nodes. A tile's axes are rows, runs and lanes."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None, None]
    run = tl.arange(0, RUNS)[None, :, None]
    lane = tl.arange(0, LANES)[None, None, :]
    live = (row < rows) & (lane < SPAN)
    place = (row * RUNS + run) * SPAN + lane
    totals = tl.load(out + place, live, 0)
    blind = tl.load(fold + row, row < rows, 0).to(tl.int32) if FOLDED else tl.full(row.shape, RUNS, tl.int32)
    if READ:
        shares = tl.where(blind < RUNS, tl.where(run == blind, 1.0, 0.0), 1.0 / RUNS)
        tl.store(reading + row * SPAN + lane, tl.sum(totals * shares, axis=1, keep_dims=True), live)
    own_row = tl.load(index + row, row < rows, 0).to(tl.int64) if INDEXED else row
    totals += tl.where(run == blind, 0, tl.load(own + own_row * SPAN + lane, live, 0))
    if LOOP:
        totals += loop * tl.load(table + place, live, 0)
    conductance = tl.sum(totals, axis=2, keep_dims=True)
    tl.store(out + place, _message(totals, conductance, tl.load(gains + row, row < rows, 0), loss), live)


@triton.jit(do_not_specialize=["rows"])
def tally(sums, region, gate, subtotals, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr):
    lane = tl.program_id(1) * LANES + tl.arange(0, LANES)
    first = tl.program_id(0).to(tl.int64) * ROWS
    total = tl.zeros((ROWS, LANES), sums.dtype.element_ty)
    while first < rows:
        row = first + tl.arange(0, ROWS)[:, None]
        counts = tl.load(gate + tl.load(region + row, row < rows, 0).to(tl.int64) * WIDTH + lane[None, :])
        total += counts * tl.load(sums + row * WIDTH + lane[None, :], row < rows, 0)
        first += tl.num_programs(0) * ROWS
    tl.store(subtotals + tl.program_id(0) * WIDTH + lane, tl.sum(total, axis=0))


@triton.jit(do_not_specialize=["rows"])
def settle(
    sums, tallied, index, evidence, region, gate, current, strength, reach, rows,
    WIDTH: tl.constexpr, SPAN: tl.constexpr, GROUP: tl.constexpr, GROUPS: tl.constexpr, ITEMS: tl.constexpr,
):  # fmt: skip
    """An item is one run of one row."""
    item = tl.program_id(0).to(tl.int64) * ITEMS + tl.arange(0, ITEMS)[:, None, None]
    row = item // (WIDTH // SPAN)
    within = tl.arange(0, GROUPS)[None, :, None] * GROUP + tl.arange(0, GROUP)[None, None, :]
    lane = (item % (WIDTH // SPAN)).to(tl.int32) * SPAN + within
    live = (row < rows) & (within < SPAN)
    overall = tl.load(tallied + lane, live, 0)
    shift = tl.load(strength + lane, live, 0) * overall / tl.maximum(leaders(overall, GROUP), 1e-30)
    counts = tl.load(gate + tl.load(region + row, row < rows, 0).to(tl.int64) * WIDTH + lane, live, 0)
    own = tl.load(evidence + tl.load(index + row, row < rows, 0).to(tl.int64) * WIDTH + lane, live, 0)
    totals = tl.load(sums + row * WIDTH + lane, live, 0)
    totals = _centred(totals, leaders(totals, GROUP), shift, counts) + own
    size = _squared_belief(totals, leaders(totals, GROUP), tl.load(reach + lane, live, 0))
    size = tl.sum(tl.sum(size, axis=2, keep_dims=True), axis=1, keep_dims=True)
    totals = _saturated(totals, tl.sqrt(tl.maximum(size, 1)), tl.load(current + lane, live, 0))
    tl.store(sums + row * WIDTH + lane, totals, live)
