"""`wmp classify`, `apply` and `rank`: a thin shell over the functions of `wmp_torch.tables`."""

import os
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from wmp_torch.cli.streams import discard, tell
from wmp_torch.native.files import whole_file
from wmp_torch.tables import apply_table, classify_table, rank_sets_table, rank_table
from wmp_torch.tables.options import Options, refuse
from wmp_torch.tables.paths import GMT, format_suffix
from wmp_torch.tables.write import check_outputs, print_table, write_table

_SHARED = [*(field.name for field in fields(Options)), "features", "reasons", "device", "backend", "seed"]
_PREDICTING = ["guesses", "probabilities", "coverage", "novelty"]
_OWN = {
    "classify": [*_PREDICTING, "validation", "class_shares", "depth", "delta", "multilabel", "label_separator"],
    "apply": _PREDICTING,
    "rank": ["negatives", "positive", "known_weights", "share", "top"],
}
_OF_ONE_LIST = ["negatives", "positive", "known_weights", "share", "reasons"]


def run(args: Namespace) -> int | None:
    if all(name in os.environ for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID")):
        return import_module("wmp_torch.cli.cluster.command").run(args)
    started = time.perf_counter()

    def say(text: str) -> None:
        if not args.quiet:
            tell(text)

    def progress(stage: str) -> None:
        # Progress is for someone who is watching; in a log, an error should stand alone.
        if sys.stderr and sys.stderr.isatty():
            say(f"[{time.perf_counter() - started:5.1f} s] {stage}")

    output = None if str(args.output) in ("-", "/dev/stdout") else args.output
    if output is None and sys.stdout is None:
        raise OSError("standard output is closed; name a file with -o")
    names = _SHARED + _OWN[args.command]
    options = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    edges, labels = [args.edges, *args.more_edges], [path for path in (args.labels, *args.more_labels) if path]
    others = (options.get(name) for name in ("guesses", "validation", "features", "negatives"))
    save_fit = getattr(args, "save_fit", None)
    audit = getattr(args, "audit", None)
    check_outputs([output, args.report, save_fit, audit], [getattr(args, "fit", None), *edges, *labels, *others])
    result = _result(args, edges, labels, options | {"progress": progress})
    say(str(result))
    from wmp_torch.result.summary import SUSPECT

    for note in (note for note in result.notes if args.quiet and note.startswith(SUSPECT)):
        tell(f"wmp: {note}")

    progress("writing")
    escaped = 0
    with ExitStack() as drafts:
        if args.report:
            from wmp_torch.report import render_report

            drafts.enter_context(whole_file(args.report)).write_text(render_report(result), "utf-8", "replace")
        if save_fit:
            result.fit.save(drafts.enter_context(whole_file(save_fit)))
        if audit:
            escaped += write_table(result.audit(), drafts.enter_context(whole_file(audit)), like=audit)
        if output:
            escaped += write_table(result.table, drafts.enter_context(whole_file(output)), like=output)
    if not output:
        _print(result.table)
    if escaped:
        tables = " and ".join(str(path) for path in (output, audit) if path)
        say(f"{escaped:,} cells in {tables} got a leading ' so as not to run as formulas; Parquet is exact")
    written = " and ".join(str(path) for path in (output or "standard output", args.report, save_fit, audit) if path)
    say(f"wrote {written} in {time.perf_counter() - started:.1f} s")
    return None


def _result(args: Namespace, edges: list[Path], labels: list[Path], options: dict[str, Any]) -> Any:
    if args.command == "apply":
        from wmp_torch.reuse import load_fit

        return apply_table(load_fit(args.fit), edges, labels or None, **options)
    if args.command == "classify":
        if args.multilabel:
            refuse({name: getattr(args, name) for name in ("report", "save_fit", "audit")}, "--multilabel")
        return classify_table(edges, labels or None, **options)
    if len(labels) == 1 and format_suffix(labels[0]) == GMT:
        refuse({name: options.pop(name, None) for name in _OF_ONE_LIST} | {"report": args.report}, f"a {GMT} file")
        return rank_sets_table(edges, labels[0], **options)
    refuse({"top": options.pop("top", None)}, "one list, which is written whole")
    return rank_table(edges, labels or None, **options)


def _print(table: Any) -> None:
    try:
        print_table(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except OSError as error:
        discard(sys.stdout)
        raise (
            error if isinstance(error, BrokenPipeError) else OSError(f"standard output: {error.strerror or error}")
        ) from None
