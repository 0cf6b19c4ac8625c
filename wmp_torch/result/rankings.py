"""What `rank_sets` returns."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from wmp_torch.fit.problem import Problem
from wmp_torch.inputs.call import Call
from wmp_torch.result.ranking import Ranking, rank_each
from wmp_torch.result.summary import count_of, describe_graph, extremes, layout


class Rankings(dict[Any, Ranking]):
    """A `Ranking` for each set's name. Print it for a summary.

    Attributes:
        table: from `rank_sets_table`, the first nodes of each list under the user's ids.
        notes: further lines of the summary.
    """

    table: Any = None
    notes: tuple[str, ...] = ()

    @cached_property
    def heldout(self) -> Any:
        """A data frame with the columns set, known, auc and signal. A set of one node has no AUC."""
        import pandas as pd

        return pd.DataFrame(self._scores(), columns=["set", "known", "auc", "signal"])

    def _scores(self) -> list[tuple[Any, int, float, bool]]:
        return [
            (name, len(ranking.positives), math.nan, False)
            if (heldout := ranking.heldout) is None
            else (name, heldout.count, heldout.auc, heldout.signal)
            for name, ranking in self.items()
        ]

    def __repr__(self) -> str:
        if not self:
            return "no set"
        names, sizes, aucs, signals = zip(*self._scores(), strict=True)
        problem = next(iter(self.values())).problem
        lines = [
            ("graph", describe_graph(problem.graph)),
            ("evidence", f"{count_of(len(self), 'set')} of {min(sizes):,} to {max(sizes):,} known nodes"),
            *extremes(names, aucs),
            ("signal", f"in {sum(signals):,} of {len(self):,}, hidden members clearly beat nodes of their degree"),
        ]
        return layout(problem.graph, problem.backend, lines, self.notes)


def rankings_of(call: Call, problems: Mapping[Any, Problem], index: Any) -> Rankings:
    """With tables under the `index`, if the sets had one."""
    rankings = Rankings()
    with torch.no_grad():
        for name, ranking in zip(problems, rank_each(list(problems.values())), strict=True):
            rankings[name] = ranking.as_asked(call, index)
    rankings.notes = call.notes
    return rankings
