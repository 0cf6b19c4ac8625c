"""`wmp classify` under torchrun: Parquet shards in, and a folder of shards out that appears whole or not at all."""

import os
import secrets
import shutil
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from wmp_torch.cli.cluster.reading import read_share
from wmp_torch.cli.streams import tell
from wmp_torch.distributed.entry import classify
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.fit.conformal import check_coverage
from wmp_torch.native.files import whole_file
from wmp_torch.result.summary import suspicion
from wmp_torch.result.table import predictions
from wmp_torch.tables.paths import format_suffix
from wmp_torch.tables.write import write_table

_ONE_PROCESS = ["report", "reasons", "more_edges", "more_labels", "validation", "features", "feature_columns"]
_ONE_PROCESS += ["category_columns", "bipartite", "links", "edge_type", "sign", "save_fit", "novelty", "audit"]
_ONE_PROCESS += ["multilabel", "label_separator"]


def run(args: Namespace) -> None:
    started = time.perf_counter()
    ranks = Ranks(args.device or "cpu", timeout=args.timeout)
    with ranks.together():
        _check_output(args)
    with _whole_folder(args.output.resolve(), ranks) as draft:
        notes: list[str] = []
        arguments, classes = read_share(args, ranks, notes)
        settings = {name: getattr(args, name) for name in ("directed", "depth", "delta", "backend", "seed")}
        result = classify(**arguments, **settings, device=ranks.device)
        if not args.depth:
            unlabelled = result.record.size.nodes - result.record.size.labels
            notes += suspicion(unlabelled - result.record.unreached - result.record.remote, unlabelled)
        assert result.nodes is not None
        del arguments
        with ranks.together(), whole_file(draft / f"part-{ranks.rank:05}.parquet") as shard:
            nodes = pd.Index(result.nodes.cpu().numpy())
            every_class = args.probabilities or len(classes) == 2
            write_table(predictions(nodes, classes, result, every_class, args.coverage), shard)
    if ranks.rank == 0 and not args.quiet:
        tell(str(replace(result, classes=classes.tolist(), notes=(*notes, *result.notes))))
        tell(f"wrote {ranks.size} shards to {args.output} in {time.perf_counter() - started:.1f} s")


def _check_output(args: Namespace) -> None:
    output: Path | None = args.output
    if args.command != "classify":
        raise ValueError(
            f"wmp {args.command} needs the whole graph in one process, so it is not available under torchrun"
        )
    for name in (name for name in _ONE_PROCESS if getattr(args, name)):
        raise ValueError(f"--{name.removeprefix('more_').replace('_', '-')} is not available under torchrun")
    if args.coverage is not None:
        check_coverage(args.coverage)
    if output is None or str(output) == "-" or format_suffix(output) in (".csv", ".tsv"):
        raise ValueError("under torchrun the predictions are Parquet shards: name a new folder for them with -o")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise ValueError(f"{output} exists already; name a new folder, or remove this one")
    if os.path.ismount(output.resolve()):
        raise ValueError(f"{output} is a mount point, which cannot be replaced; name a new folder in it")
    if not output.resolve().parent.is_dir():
        raise ValueError(f"{output}: the folder {output.parent} does not exist")
    for path in filter(None, (args.edges, args.labels, args.guesses)):
        if path.resolve() in output.resolve().parents:
            raise ValueError(f"{output} lies in the input {path}; choose another place for it")


@contextmanager
def _whole_folder(path: Path, ranks: Ranks) -> Iterator[Path]:
    """Yield a hidden folder, which is renamed to `path` after the block, which must end with a collective."""
    draft = path.with_name(f".{path.name[-100:]}.incomplete-{ranks.share(secrets.token_hex(4))[0]}")
    try:
        with ranks.together():
            if ranks.rank == 0:
                draft.mkdir()
        with ranks.together():
            if not draft.is_dir():
                raise ValueError(f"{path.parent} is not the folder that rank 0 sees; -o needs a shared file system")
        yield draft
        with ranks.together():
            if ranks.rank == 0:
                draft.replace(path)
    finally:
        _discard(draft)


def _discard(draft: Path) -> None:
    """Rename before deleting, or rank 0 could publish a folder that is half deleted."""
    try:
        doomed = draft.replace(draft.with_name(f"{draft.name}-discarded"))
    except OSError:  # it was published, or another rank was first
        return
    shutil.rmtree(doomed, ignore_errors=True)
