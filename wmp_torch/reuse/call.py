"""The arguments of `Fit.apply` as a problem with the classes and columns of the fit."""

from dataclasses import replace
from typing import Any

import torch

from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.graph.formats import is_a
from wmp_torch.inputs import hetero
from wmp_torch.inputs.aligned import index_of
from wmp_torch.inputs.call import Call, as_problem, line_up
from wmp_torch.inputs.checked import device_for
from wmp_torch.inputs.known import count_rows
from wmp_torch.inputs.messages import listing
from wmp_torch.inputs.names import has_names
from wmp_torch.inputs.node_features import read_features
from wmp_torch.reuse.columns import in_columns, with_categories
from wmp_torch.reuse.schema import Schema, Types, kind_of_guesses


def read_new_call(given: dict[str, Any], schema: Schema, device: Any, backend: str, unknown: Any) -> Call:
    given = given | {"val_mask": None, "directed": _directed(given, schema.types)}
    _check_evidence(given, schema)
    if schema.columns is not None:
        given["x"] = with_categories(given["x"], schema.columns)
    has_labels = given["labels"] is not None
    if hetero.is_hetero(given["graph"]) and not has_labels:
        given["labels"] = {_labelled_type(given["graph"], schema.types): None}
    given, target = line_up(given)
    leader = given["x"].get(target) if isinstance(given["x"], dict) else given["x"]
    index = index_of(next((part for part in (given["labels"], given["guesses"]) if part is not None), leader))

    notes: list[str] = []
    _number_classes(given, schema, unknown, notes)
    if not has_labels:
        size = count_rows(given, given["guesses"]) if target is None else hetero.count_nodes(given["graph"], target)
        given["labels"] = torch.full((size,), -1)
    rows = None
    if target is not None:
        rows = len(given["labels"])
        given = hetero.flatten(given, target)
    if schema.columns is not None:
        given["x"] = in_columns(read_features(given["x"], None, device_for(given["graph"], device)), schema.columns)

    settings = {name: getattr(schema, name) for name in ("num_classes", "model", "depth", "delta", "seed")}
    settings |= {"class_shares": None, "backend": backend, "class_range": (0, schema.num_classes - 1)}
    problem = as_problem(given, settings, device, learns=False)
    notes += _check_problem(problem, schema)
    problem = replace(problem, x=None if schema.columns is None else problem.x)
    return Call(problem, rows, index, schema.classes, (*notes, *(() if problem.x is None else problem.x.notes)))


def _directed(given: dict[str, Any], types: Types) -> bool:
    if given["directed"] not in (None, types.directed):
        raise ValueError(f"directed is {given['directed']}, and the fit was made with {types.directed}: leave it out")
    return types.directed and not isinstance(given["graph"], Graph)


def _check_evidence(given: dict[str, Any], schema: Schema) -> None:
    if given["labels"] is None and given["mask"] is not None:
        raise ValueError("mask selects among labels, and no labels were given")
    if schema.columns is not None and given["x"] is None:
        raise ValueError("the fit was made with features, and none were given: pass the same columns")
    if schema.columns is None and given["x"] is not None and given["graph"] is not None:
        raise ValueError("the fit was made without features: leave them out, or fit again with them")
    if schema.guesses is not None and given["guesses"] is None:
        raise ValueError("the fit was made with guesses, and none were given: pass those of the same model")
    if schema.guesses is None and given["guesses"] is not None:
        raise ValueError("the fit was made without guesses: leave them out, or fit again with them")


def _labelled_type(data: Any, types: Types) -> str:
    found = [name for name in hetero.node_types(data) if name in types.scored]
    if not found:
        raise ValueError(f"the graph has no nodes of the type that the fit labels, {listing(types.scored) or 'any'}")
    return found[0]


def _number_classes(given: dict[str, Any], schema: Schema, unknown: Any, notes: list[str]) -> None:
    """pandas is imported only if need be."""
    stated = given["labels"], given["guesses"]
    is_named = any(has_names(part) or is_a(part, "pandas", "DataFrame") for part in stated)
    if schema.classes is not None or is_named or unknown is not None:
        from wmp_torch.inputs.classes import number_as

        number_as(given, range(schema.num_classes) if schema.classes is None else schema.classes, unknown, notes)


def _check_problem(problem: Problem, schema: Schema) -> list[str]:
    """Returns lines for the summary."""
    if (kind := kind_of_guesses(problem)) != schema.guesses:
        raise ValueError(f"the guesses are {kind}, and those of the fit were {schema.guesses}")
    highest = problem.trusted.labels.max(initial=-1)
    if problem.guesses is not None and problem.guesses.ndim == 1:
        highest = max(highest, int(problem.guesses.max()))
    if highest >= schema.num_classes:
        raise ValueError(f"class {highest} occurs, and the fit has {schema.num_classes} classes, numbered from 0")
    if schema.is_weighted == (problem.graph.weight is not None):
        return []
    if schema.is_weighted:
        return ["the fit was made with weights, and these edges all weigh the same"]
    return ["the fit was made without weights, so none are used"]
