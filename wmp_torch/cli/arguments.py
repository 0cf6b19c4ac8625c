"""The command line's grammar."""

import codecs
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from wmp_torch import __version__

EXAMPLES = """examples:
  wmp classify edges.csv labels.csv -o predictions.csv --report report.html
  wmp classify blogs.gml --label-column value > predictions.csv
  wmp classify edges.parquet --guesses model_output.csv -o predictions.parquet
  wmp classify edges.csv labels.csv --features nodes.csv --save-fit model.wmp -o predictions.csv
  wmp classify edges.csv tags.csv --multilabel -o predictions.csv
  wmp apply model.wmp new_edges.csv --features new_nodes.csv --coverage 0.9 --novelty -o new_predictions.csv
  wmp rank edges.csv known.csv -o review.csv --report report.html
  wmp rank network.tsv pathways.gmt -o candidates.csv"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nsee '{self.prog} --help'\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="wmp",
        description="Label a graph's nodes from a few known labels.",
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"wmp {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, purpose: str, epilog: str | None = None) -> ArgumentParser:
        added = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, formatter_class=RawDescriptionHelpFormatter
        )
        added.set_defaults(module=module)
        return added

    _classify_arguments(
        command("classify", "table_job", "predict a class for every node of a graph in a file", EXAMPLES)
    )
    _apply_arguments(command("apply", "table_job", "label a graph's nodes by a saved fit, and fit nothing", EXAMPLES))
    _rank_arguments(
        command("rank", "table_job", "list the nodes that are most like some known ones, with reasons", EXAMPLES)
    )
    generate = command("generate", "generate", "write a block model's edges and labels as files")
    generate.add_argument("edges", type=Path, help="the edge table to write: .csv, .tsv or .parquet, or .csv.gz")
    generate.add_argument("labels", type=Path, help="the table to write the shown labels to")
    generate.add_argument("--truth", type=Path, metavar="FILE", help="also write every node's label")
    _model_arguments(generate)
    _model_arguments(command("demo", "demo", "draw a block model, hide most labels, classify it and print the summary"))
    return parser


def _classify_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("classifying").add_argument
    _prediction_arguments(add)
    add("--multilabel", action="store_true", help="a node may have several labels, in several rows or in a list")
    add("--label-separator", type=_delimiter, metavar="MARK", help="between the labels in one cell, or '' for none")
    add("--validation", type=Path, metavar="FILE", help="labels that choose and calibrate, and are never propagated")
    add("--class-shares", type=_shares, metavar="A=0.9,B=0.1", help="for labels that were not drawn at random")
    add("--save-fit", type=Path, metavar="FILE", help="also write what was learned, for wmp apply")
    add("--depth", type=int, help="steps of message passing (default: from the graph's size, density and signal)")
    add("--delta", type=float, help="how good the guesses are, from 0 to 1 (default: fitted)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="under torchrun, the longest wait for a rank")
    _table_arguments(parser, "labels", "a table of ids and known classes; a graph file may hold them itself")


def _apply_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, help="a file from wmp classify --save-fit")
    _prediction_arguments(parser.add_argument_group("classifying").add_argument)
    _table_arguments(parser, "labels", "a table of ids and known classes, if there are any", fits=False)


def _prediction_arguments(add: Callable[..., Any]) -> None:
    add("--guesses", type=Path, metavar="FILE", help="noisy labels or class probabilities, which may be overruled")
    add("--guess-column", metavar="COLUMN", help="the guessed classes")
    add("--probabilities", action="store_true", help="add every class's probability (always, for two classes)")
    add("--coverage", type=float, metavar="0.9", help="add sets of classes that hold the true one so often")
    add("--novelty", action="store_true", help="add how unlike every labelled node each node is, from 0 to 1")
    add("--audit", type=Path, metavar="FILE", help="also write the given labels, the least believable first")
    add(
        "--reasons",
        type=int,
        default=0,
        metavar="N",
        help="explain N nodes: the likeliest of a rare class, or the surest",
    )


def _rank_arguments(parser: ArgumentParser) -> None:
    ranking = parser.add_argument_group("ranking")
    add, marks = ranking.add_argument, ranking.add_mutually_exclusive_group().add_argument
    add("--negatives", type=Path, metavar="FILE", help="the ids of nodes that were cleared")
    marks(
        "--positive",
        action="append",
        default=[],
        metavar="VALUE",
        help="a class that marks a positive, if no word like yes",
    )
    marks(
        "--all-positive",
        dest="positive",
        action="store_const",
        const=True,
        help="every row is one, whatever else it says",
    )
    add("--known-weights", metavar="COLUMN", help="how much each known positive counts")
    add("--share", type=float, help="of all nodes that are positive, as in 0.02; it adds probabilities and precision")
    add("--reasons", type=int, metavar="N", help="explain the first N nodes (default: 100)")
    add("--top", type=int, metavar="N", help="for a .gmt file, list the first N nodes for each set (default: 100)")
    meaning = "the ids of known positives, a table that says yes or no of each, or many sets in a .gmt file"
    _table_arguments(parser, "known", meaning)


def _table_arguments(parser: ArgumentParser, name: str, meaning: str, fits: bool = True) -> None:
    add = parser.add_argument
    add(
        "edges",
        type=Path,
        help="a table (text, Parquet, .xlsx) or a graph file (GML, GraphML, GEXF, Pajek, .mtx, .sif)",
    )
    add("labels", type=Path, nargs="?", metavar=name, help=meaning)

    add = parser.add_argument_group("more evidence").add_argument
    more: dict[str, Any] = {"type": Path, "action": "append", "metavar": "FILE"}
    add("--edges", dest="more_edges", default=[], help="another file of edges, as a type of its own; repeat it", **more)
    add(
        "--labels",
        dest="more_labels",
        default=[],
        help="a later table, which overrules earlier ones; repeat it",
        **more,
    )
    add("--features", type=Path, metavar="FILE", help="a table of node attributes: numbers, dates and categories")
    add(
        "--feature-columns",
        metavar="A,B",
        help="the attributes to use; without --features, from the first labels' table",
    )
    add("--category-columns", metavar="A,B", help="attributes that are categories, though they look like numbers")
    add("--directed", action="store_true", help="an edge's direction is evidence")
    add("--bipartite", action=BooleanOptionalAction, help="whether the two ends are different kinds of node")
    add("--links", metavar="A,B", help="columns such as device,ip,card: each is a type of edge, and a gap is none")
    add("--edge-type", metavar="COLUMN", help="the type of each edge")
    add("--sign", metavar="COLUMN", help="numbers whose signs are types of edge, such as ratings")

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, metavar="FILE", help=".csv, .tsv or .parquet (default: CSV on standard output)")
    add("--report", type=Path, metavar="FILE", help="also write a self-contained HTML report")
    add("-q", "--quiet", action="store_true", help="print no progress or summary")

    reading = parser.add_argument_group("reading", "A COLUMN is a name, or a number from 1.")
    add = reading.add_argument
    add("--source", metavar="COLUMN", help="one end of an edge")
    add("--target", metavar="COLUMN", help="the other end")
    weights = reading.add_mutually_exclusive_group().add_argument
    weights("--weight", metavar="COLUMN", help="edge weights (default: 'weight', or a third column with no header)")
    weights("--no-weights", dest="weight", action="store_const", const=False, help="ignore weights")
    add("--id-column", metavar="COLUMN", help="the ids in the tables of nodes")
    add("--label-column", metavar="COLUMN", help="the classes: a column of the labels, or a node attribute")
    add("--id-attribute", metavar="NAME", help="the attribute that names a graph file's nodes")
    add("--unknown", action="append", metavar="VALUE", help="a value that means 'no label'; repeat it, or '' for none")
    add("--edge-header", type=_yes_or_no, metavar="yes|no", help="whether the edges' first row names the columns")
    add("--label-header", type=_yes_or_no, metavar="yes|no", help="the same for labels and guesses")
    add("--delimiter", type=_delimiter, help="between cells: a character, 'tab', or 'space' for any white space")
    add("--decimal", choices=(".", ","), metavar=".|,", help="the decimal mark, where 1,200 leaves that open")
    add("--exact", action="store_true", help="accept values that look like slips, such as the classes red and Red")
    add("--encoding", type=_encoding, default="utf-8", help="of text files (default: utf-8)")

    add = parser.add_argument_group("running").add_argument
    add("--device", help="cpu, cuda or cuda:N (default: cpu)")
    add("--backend", choices=("auto", "fused", "scatter"), default="auto", help="scatter needs no compiled kernel")
    if fits:
        add("--seed", type=int, default=0, help="for the choice of held-out labels (default: 0)")


def _delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _model_arguments(parser: ArgumentParser) -> None:
    for name, default, meaning in (
        ("--nodes", 100_000, "number of nodes"),
        ("--classes", 4, "number of equal classes"),
        ("--degree", 10.0, "mean degree"),
        ("--theta", 0.55, "second eigenvalue of the class-to-class matrix; below 0, unlike nodes attract"),
        ("--shown", 0.01, "share of the labels that is shown"),
        ("--seed", 0, "for the graph and the shown labels"),
    ):
        parser.add_argument(name, type=type(default), default=default, help=f"{meaning} (default: %(default)s)")


def _yes_or_no(text: str) -> bool:
    if text not in ("yes", "no"):
        raise ArgumentTypeError(f"expected yes or no, got {text!r}")
    return text == "yes"


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ArgumentTypeError(f"there is no encoding named {name!r}") from None


def _shares(text: str) -> dict[str, float]:
    """A class's name may hold a comma or an equals sign, so each pair ends at a number."""
    pair = r"(.+?)= *(\d*\.?\d+(?:[eE]-?\d+)?)%? *(?:,|$)"
    if not re.fullmatch(f"(?>{pair})+", text):
        raise ArgumentTypeError(f"expected CLASS=SHARE for each class, like spam=0.1,ham=0.9, got {text!r}")
    return {name.strip(): float(share) for name, share in re.findall(pair, text)}
