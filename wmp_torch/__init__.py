"""Node classification by weighted message passing with minimum-energy flows (Cai, Liang and Rakhlin, JMLR 2020)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import wmp_torch.distributed as distributed
    import wmp_torch.nn as nn
    import wmp_torch.paper as paper
    from wmp_torch.api import classify, rank, rank_sets
    from wmp_torch.blockmodel import BlockModel
    from wmp_torch.graph import Graph
    from wmp_torch.inputs.points import knn_graph
    from wmp_torch.result import Result
    from wmp_torch.result.multilabel import MultilabelResult
    from wmp_torch.result.ranking import Ranking
    from wmp_torch.result.rankings import Rankings
    from wmp_torch.reuse import Fit, load_fit
    from wmp_torch.tables import apply_table, classify_table, rank_sets_table, rank_table

__all__ = ["BlockModel", "Fit", "Graph", "MultilabelResult", "Ranking", "Rankings", "Result"]
__all__ += ["apply_table", "classify", "classify_table", "knn_graph", "load_fit"]
__all__ += ["rank", "rank_sets", "rank_sets_table", "rank_table"]
__all__ += ["distributed", "nn", "paper"]
__version__ = "0.2.0"

_HOMES = {
    "BlockModel": "blockmodel",
    "Fit": "reuse",
    "Graph": "graph",
    "MultilabelResult": "result.multilabel",
    "Ranking": "result.ranking",
    "Rankings": "result.rankings",
    "Result": "result",
    "apply_table": "tables",
    "classify": "api",
    "classify_table": "tables",
    "knn_graph": "inputs.points",
    "load_fit": "reuse",
    "rank": "api",
    "rank_sets": "api",
    "rank_sets_table": "tables",
    "rank_table": "tables",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `wmp --help` does not wait for torch.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
