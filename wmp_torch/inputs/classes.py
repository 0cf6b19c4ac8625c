"""A call's labels, guesses and shares, where they go by the classes' names, as numbers in one order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from wmp_torch.inputs.checked import ROW_SUM_SLACK, read_mask
from wmp_torch.inputs.messages import listing
from wmp_torch.inputs.names import as_name, class_mismatch, has_names, named_classes, shares_in_order, sort_classes
from wmp_torch.inputs.unknown import is_unknown


def number_classes(given: dict[str, Any], settings: dict[str, Any], unknown: Any, notes: list[str]) -> pd.Index:
    """Put numbers in place of the names in `given` and `settings`, and return the classes."""
    columns = _named_columns(given)
    found = {name: named_classes(values, name, unknown, notes) for name, values in columns.items()}
    shares = _by_class(settings["class_shares"])
    classes = [value for values in found.values() for value in values]
    classes += [name for name in shares or () if name in classes or not is_unknown(str(name), unknown)]
    classes += _columns_of_probabilities(given["guesses"])
    first = next(iter(columns.values()))
    classes = sort_classes(classes, getattr(first.dtype, "categories", []))

    if settings["num_classes"] not in (None, len(classes)):
        raise ValueError(f"num_classes is {settings['num_classes']}, but {len(classes)} classes are named")
    cause = class_mismatch(found["labels"], found["guesses"]) if len(found) == 2 else None
    if cause and settings["num_classes"] is None:
        raise ValueError(f"guesses: {cause}; rename them, or pass num_classes={len(classes)} if they all differ")
    if isinstance(table := given["guesses"], pd.DataFrame):
        if cause := class_mismatch(classes, table.columns.tolist(), exhaustive=True):
            raise ValueError(f"guesses: {cause}; it needs a column for each class")
        given["guesses"] = table[classes].to_numpy()
    if shares is not None:
        settings["class_shares"] = shares_in_order(shares, classes, "class_shares")
    index = pd.Index(classes, dtype=object, tupleize_cols=False)
    for name, values in columns.items():
        is_class = values.isin(found[name])
        given[name] = index.get_indexer(values.astype(object).where(is_class))
    return pd.Index(classes, tupleize_cols=False)


def number_as(given: dict[str, Any], classes: Sequence[Any], unknown: Any, notes: list[str]) -> None:
    """Put the numbers of a fit's `classes` in place of the names in `given`. Rows of k entries go by position."""
    numbers = {as_name(name): number for number, name in enumerate(classes)}
    for name in ("labels", "guesses"):
        values = given[name]
        if values is None:
            continue
        if isinstance(values, pd.DataFrame) and values.shape[1] > 1:
            given[name] = _in_order_of_classes(values, list(numbers), name)
            continue
        cells = values.cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values, object)
        if cells.shape[1:] not in ((), (1,)):
            continue
        column = pd.Series(cells.reshape(-1))
        if name == "labels" and given["mask"] is not None:
            column = column.where(read_mask(given["mask"], "mask", len(column), torch.device("cpu")).numpy())
        codes, distinct = pd.factorize(column)
        spelt = [as_name(value) for value in distinct.tolist()]
        found = np.array([numbers.get(text, -1) for text in spelt] + [-1])[codes]
        strays = pd.Series(np.array([*spelt, None], object)[codes[(found < 0) & (codes >= 0)]])
        if new := named_classes(strays, name, unknown, notes):
            raise ValueError(f"{name}: the fit has no class {listing(new)}; it has {listing(list(numbers))}")
        given[name] = found


def _in_order_of_classes(table: pd.DataFrame, classes: list[str], name: str) -> np.ndarray:
    titles = [as_name(title) for title in table.columns]
    if sorted(titles) != sorted(classes):
        raise ValueError(f"{name} has the columns {listing(titles)}, and needs the fit's classes: {listing(classes)}")
    return table.set_axis(titles, axis=1)[classes].to_numpy()


def order_by_number(given: dict[str, Any], settings: dict[str, Any]) -> None:
    """Where classes are numbers, shares and columns of probabilities may still come in any order, under those."""
    shares = _by_class(settings["class_shares"])
    if shares is not None:
        numbered = [name for name in shares if not is_unknown(str(name))]
        settings["class_shares"] = shares_in_order(shares, range(len(numbered)), "class_shares")
    table = given["guesses"]
    if isinstance(table, pd.DataFrame) and set(table.columns) == set(range(table.shape[1])):
        given["guesses"] = table.sort_index(axis=1)


def _named_columns(given: dict[str, Any]) -> dict[str, pd.Series]:
    """Labels outside the masks are left out."""
    named = {name: pd.Series(given[name]) for name in ("labels", "guesses") if has_names(given[name])}
    for name in {"labels", "guesses"} - set(named):
        if given[name] is not None and (name == "labels" or getattr(given[name], "ndim", 1) == 1):
            raise ValueError(f"{next(iter(named))} holds names and {name} holds numbers: name the classes in both")
    if "labels" in named and given["mask"] is not None:
        size = len(named["labels"])
        masks = [name for name in ("mask", "val_mask") if given[name] is not None]
        shown = torch.stack([read_mask(given[name], name, size, torch.device("cpu")) for name in masks]).any(0)
        named["labels"] = named["labels"].where(shown.numpy())
    return named


def _columns_of_probabilities(guesses: Any) -> list[Any]:
    """All of a frame's columns if together they are probabilities, as a model may know classes that the labels lack."""
    if not isinstance(guesses, pd.DataFrame) or any(dtype.kind != "f" for dtype in guesses.dtypes):
        return []
    return guesses.columns.tolist() if abs(guesses.sum(axis=1).max() - 1) <= ROW_SUM_SLACK else []


def _by_class(shares: Any) -> dict[Any, Any] | None:
    """None for shares that go by position, as those of a Series with pandas' default index do."""
    if isinstance(shares, pd.Series) and not shares.index.equals(pd.RangeIndex(len(shares))):
        return shares.to_dict()
    return dict(shares) if isinstance(shares, Mapping) else None
