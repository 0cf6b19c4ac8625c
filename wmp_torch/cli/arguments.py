"""The command line's grammar."""

import codecs
import re
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from pathlib import Path
from typing import NoReturn

from wmp_torch import __version__

EXAMPLES = """examples:
  wmp classify edges.csv labels.csv -o predictions.csv --report report.html
  wmp classify blogs.gml --label-column value > predictions.csv
  wmp classify edges.parquet --guesses model_output.csv -o predictions.parquet"""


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

    def command(name: str, purpose: str, epilog: str | None = None) -> ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, formatter_class=RawDescriptionHelpFormatter
        )

    _classify_arguments(command("classify", "predict a class for every node of a graph in a file", EXAMPLES))
    generate = command("generate", "write a block model's edges and labels as files")
    generate.add_argument("edges", type=Path, help="the edge table to write: .csv, .tsv or .parquet, or .csv.gz")
    generate.add_argument("labels", type=Path, help="the table to write the shown labels to")
    generate.add_argument("--truth", type=Path, metavar="FILE", help="also write every node's label")
    _model_arguments(generate)
    _model_arguments(command("demo", "draw a block model, hide most labels, classify it and print the summary"))
    return parser


def _classify_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("edges", type=Path, help="CSV, TSV, spaced text, Parquet, GML, GraphML, Pajek or Matrix Market; may be gzipped")
    add("labels", type=Path, nargs="?", help="a table of ids and known classes; a graph file may hold them itself")
    add("--guesses", type=Path, metavar="FILE", help="noisy labels or class probabilities, which may be overruled")

    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv or .parquet; under torchrun, a folder (default: CSV on standard output)",
    )
    add("--report", type=Path, metavar="FILE", help="also write a self-contained HTML report")
    add("--probabilities", action="store_true", help="add every class's probability (always, for two classes)")
    add("-q", "--quiet", action="store_true", help="print no progress or summary")

    reading = parser.add_argument_group("reading", "A COLUMN is a name, or a number from 1.")
    add = reading.add_argument
    add("--source", metavar="COLUMN", help="one end of an edge")
    add("--target", metavar="COLUMN", help="the other end")
    weights = reading.add_mutually_exclusive_group().add_argument
    weights("--weight", metavar="COLUMN", help="edge weights (default: 'weight', or a third column with no header)")
    weights("--no-weights", dest="weight", action="store_const", const=False, help="ignore weights")
    add("--id-column", metavar="COLUMN", help="the ids in the tables of labels and guesses")
    add("--label-column", metavar="COLUMN", help="the classes: a column of the labels, or a node attribute")
    add("--guess-column", metavar="COLUMN", help="the guessed classes")
    add("--id-attribute", metavar="NAME", help="the attribute that names a graph file's nodes")
    add("--unknown", action="append", metavar="VALUE", help="a value that means 'no label'; repeat it, or '' for none")
    add("--edge-header", type=_yes_or_no, metavar="yes|no", help="whether the edges' first row names the columns")
    add("--label-header", type=_yes_or_no, metavar="yes|no", help="the same for labels and guesses")
    add("--exact", action="store_true", help="accept values that look like slips, such as the classes red and Red")
    add("--encoding", type=_encoding, default="utf-8", help="of text files (default: utf-8)")

    add = parser.add_argument_group("running").add_argument
    add("--class-shares", type=_shares, metavar="A=0.9,B=0.1", help="for labels that were not drawn at random")
    add("--depth", type=int, help="steps of message passing (default: from the graph's size, density and signal)")
    add("--delta", type=float, help="how good the guesses are, from 0 to 1 (default: fitted)")
    add("--device", help="cpu, cuda or cuda:N (default: cpu)")
    add("--seed", type=int, default=0, help="for the choice of held-out labels (default: 0)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="under torchrun, the longest wait for a rank")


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
