"""`wmp classify`: a thin shell over `classify_table`."""

import os
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from importlib import import_module

from wmp_torch.tables import classify_table
from wmp_torch.tables.named import Options
from wmp_torch.tables.write import check_outputs, print_table, whole_file, write_table

PASSED_ON = [field.name for field in fields(Options)]
PASSED_ON += ["guesses", "class_shares", "probabilities", "depth", "delta", "device", "seed"]


def run(args: Namespace) -> int | None:
    if all(name in os.environ for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID")):
        return import_module("wmp_torch.cli.cluster.command").run(args)
    started = time.perf_counter()

    def say(text: str) -> None:
        if not args.quiet:
            print(text, file=sys.stderr)

    def progress(stage: str) -> None:
        # Progress is for someone who is watching; in a log, an error should stand alone.
        if sys.stderr.isatty():
            say(f"[{time.perf_counter() - started:5.1f} s] {stage}")

    output = None if str(args.output) in ("-", "/dev/stdout") else args.output
    check_outputs([output, args.report], [args.edges, args.labels, args.guesses])
    options = {name: getattr(args, name) for name in PASSED_ON}
    result = classify_table(args.edges, args.labels, progress=progress, **options)
    say(str(result))

    progress("writing")
    escaped = 0
    with ExitStack() as drafts:
        if args.report:
            from wmp_torch.report import render_report

            drafts.enter_context(whole_file(args.report)).write_text(render_report(result), "utf-8", "replace")
        if output:
            escaped = write_table(result.table, drafts.enter_context(whole_file(output)), like=output)
    if not output:
        print_table(result.table, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    if escaped:
        say(f"{escaped:,} cells in {output} got a leading ' so as not to run as formulas; Parquet is exact")
    written = " and ".join(str(path) for path in (output or "standard output", args.report) if path)
    say(f"wrote {written} in {time.perf_counter() - started:.1f} s")
    return None
