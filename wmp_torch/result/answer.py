"""What `classify` returns."""

import operator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.metrics import Heldout
from wmp_torch.graph import Graph
from wmp_torch.result.explain import Influence, influences
from wmp_torch.result.suggest import suggestions
from wmp_torch.result.summary import Record, summarise


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A class and probabilities for every node. Print it for a summary.

    Attributes:
        pred: [n] int64, the likeliest class. Trusted labels come back unchanged.
        proba: [n, k] float32, calibrated on held-out labels unless both model and depth were given.
        given: [n] bool, the nodes whose trusted label was given.
        reached: [n] bool. Where it is False no evidence arrived, and `proba` is the class shares.
        energy: [n], of the leading flow: small where evidence is strong, and infinite where none arrived.
        model, depth: as given or fitted.
        heldout: scores on held-out labels; None if none could be held out, or nothing was fitted.
        graph: the prepared graph, which further calls can use.
        nodes: from `distributed.classify`, the ids of this rank's rows.
        table, classes: from `classify_table`, the predictions under the user's ids, and the name of each column.
        notes: further lines of the summary.
    """

    pred: Tensor
    proba: Tensor
    given: Tensor
    reached: Tensor
    energy: Tensor
    model: BlockModel
    depth: int
    heldout: Heldout | None
    graph: Graph
    record: Record
    nodes: Tensor | None = None
    table: Any = None
    classes: Any = None
    notes: tuple[str, ...] = ()

    @property
    def delta(self) -> float | None:
        """The strength δ of noisy labels, as given or fitted."""
        return self.record.delta

    @property
    def sources(self) -> dict[str, float]:
        """The sources of evidence that ran, and how far each lowered the held-out log-loss of those before it."""
        return dict(self.record.ledger.gains)

    def explain(self, node: Any, top: int | None = 10) -> list[Influence]:
        """The labelled nodes that decided `node`, the strongest first; `top=None` lists all.

        A weight is the gradient of the margin between the node's two likeliest classes with respect to the strength of
        a label, scaled so that all sizes add up to 1. Results of `classify_table` take and give the user's own ids.
        """
        self._require_whole("explain")
        row = self._row_of(node)
        if not self.reached[row]:
            return []
        if self.given[row]:
            found = [Influence(row, int(self.pred[row]), 1.0)]
        else:
            found = influences(self.record.route, row, self.proba[row], int(self.pred[row]))[:top]
        if self.table is None:
            return found
        ids = self.table["node"].iloc[[one.node for one in found]].tolist()
        return [Influence(name, self.classes[one.label], one.weight) for name, one in zip(ids, found, strict=True)]

    def suggest(self, count: int) -> Any:
        """The `count` nodes whose labels would help most, spread over the graph, the best first.

        They come as a tensor of rows, or as a list of the user's own ids where the result has a `table`.
        """
        if (count := operator.index(count)) < 0:
            raise ValueError(f"count must not be negative, got {count}")
        self._require_whole("suggest")
        rows = suggestions(self.record.route.graph, self.proba, self.energy, self.record.problem.unlabelled, count)
        return rows if self.table is None else self.table["node"].iloc[rows.tolist()].tolist()

    def _require_whole(self, method: str) -> None:
        if self.graph.num_nodes != self.graph.all_nodes:
            raise ValueError(f"{method} needs the whole graph on one device, and this result is one rank's part")

    def _row_of(self, node: Any) -> int:
        if self.table is None:
            if not 0 <= (row := operator.index(node)) < len(self.pred):
                raise IndexError(f"node {row} is out of range: the graph has nodes 0 to {len(self.pred) - 1}")
            return row
        ids = self.table["node"].tolist()
        for name in (node, str(node)):
            if name in ids:
                return ids.index(name)
        raise KeyError(f"no node has the id {node!r}; ids look like {ids[0]!r}")

    def __repr__(self) -> str:
        return summarise(self.graph, self.model, self.depth, self.heldout, self.record, self.classes, self.notes)
