"""What `result.fit` and `load_fit` return."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from wmp_torch.engine import backends
from wmp_torch.fit.applying import apply_learned
from wmp_torch.fit.keeping import complete
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.record import Record
from wmp_torch.inputs.messages import listing
from wmp_torch.native.settings import plain_settings
from wmp_torch.result import Result
from wmp_torch.reuse.call import read_new_call
from wmp_torch.reuse.file import as_stored, read_fit, write_fit
from wmp_torch.reuse.graph_types import with_types_of
from wmp_torch.reuse.schema import Schema


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `classify` learned, without its graph."""

    schema: Schema
    learned: dict[str, Any]

    @classmethod
    @plain_settings
    def of(cls, record: Record, classes: list[Any] | None) -> "Fit":
        with torch.no_grad():
            return cls(as_stored(Schema.of(record.problem, classes)), as_stored(complete(record)))

    @property
    def classes(self) -> list[Any] | None:
        """The names of the classes, if they have any."""
        return None if self.schema.classes is None else list(self.schema.classes)

    @property
    def columns(self) -> list[str] | None:
        """The names of the features, if they have any."""
        columns = self.schema.columns
        return None if columns is None or columns.names is None else list(columns.names)

    @property
    def heldout(self) -> Heldout | None:
        """The scores on the graph that it was fitted on."""
        return self.learned["baseline"].heldout

    @plain_settings
    def apply(
        self,
        graph: Any,
        labels: Any = None,
        mask: Any = None,
        *,
        x: Any = None,
        edge_weight: Any = None,
        directed: bool | None = None,
        edge_type: Any = None,
        node_type: Any = None,
        guesses: Any = None,
        unknown: Any = None,
        device: torch.device | str | None = None,
        backend: str = "auto",
    ) -> Result:
        """Label the nodes of any graph by what was learned. Nothing is fitted.

        The arguments are those of `classify`. `labels` are optional, and spread as they did at the fit. Features,
        types and guesses are needed if the fit had them. Classes, columns and types are matched by name.
        """
        backends.check_backend(backend)
        given = {"graph": graph, "labels": labels, "mask": mask, "guesses": guesses, "x": x}
        given |= {"edge_weight": edge_weight, "directed": directed, "edge_type": edge_type, "node_type": node_type}
        call = read_new_call(given, self.schema, device, backend, unknown)
        self._check_classes_were_fitted(call.problem)
        with torch.no_grad():
            result = Result.of(apply_learned(with_types_of(self.schema.types, call.problem), self.learned))
        return replace(result, graph=call.problem.graph, applied=self).as_asked(call)

    def _check_classes_were_fitted(self, problem: Problem) -> None:
        if (absent := self.learned["absent classes"]) is None:
            return
        if len(new := np.setdiff1d(problem.trusted.labels, absent.present.numpy())):
            names = [str(label if self.classes is None else self.classes[label]) for label in new]
            raise ValueError(f"class {listing(names)} had no label when the fit was made: fit again with its labels")

    @plain_settings
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `load_fit`. It appears whole or not at all."""
        write_fit(path, self.schema, self.learned)

    def __repr__(self) -> str:
        schema = self.schema
        parts = [f"{schema.num_classes} classes"]
        if schema.columns is not None:
            parts.append(f"{schema.columns.width:,} columns")
        if schema.types.directed:
            parts.append("directed")
        if schema.guesses is not None:
            parts.append("guesses")
        return f"Fit({', '.join(parts)})"


@plain_settings
def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read what `result.fit.save` wrote. A damaged file, or one of a later version, raises a `ValueError`."""
    return Fit(*read_fit(path))
