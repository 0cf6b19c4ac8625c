"""The file of a fit: a ZIP archive of one JSON document and NumPy arrays. It holds no code."""

import dataclasses
import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wmp_torch.blockmodel import BlockModel
from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.absent_classes import Absent
from wmp_torch.fit.blend import Blend
from wmp_torch.fit.columns.design import Layout
from wmp_torch.fit.columns.kinds import Kinds
from wmp_torch.fit.columns.scaling import Scaling
from wmp_torch.fit.estimates.block_model import BlockEstimate
from wmp_torch.fit.estimates.class_shares import ClassShares
from wmp_torch.fit.guesses import Noise
from wmp_torch.fit.keeping import Baseline
from wmp_torch.fit.learners.forest import Forest
from wmp_torch.fit.learners.logistic import Logistic
from wmp_torch.fit.learners.ridge import Ridge
from wmp_torch.fit.learners.trees import Trees
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.novelty import Reference
from wmp_torch.fit.plan import Flows
from wmp_torch.fit.sources.votes import Scales
from wmp_torch.native.files import whole_file
from wmp_torch.reuse.schema import Columns, Schema, Types

FORMAT = "wmp-torch fit"
VERSION = 1
_DOCUMENT = "fit.json"
# The only kinds of object that a file can name. These names, and those of their fields, are part of the format.
_RECORDS: dict[str, Any] = {
    "absent": Absent,
    "baseline": Baseline,
    "blend": Blend,
    "block estimate": BlockEstimate,
    "block model": BlockModel,
    "class shares": ClassShares,
    "columns": Columns,
    "flows": Flows,
    "forest": Forest,
    "held out": Heldout,
    "kinds": Kinds,
    "layout": Layout,
    "logistic": Logistic,
    "noise": Noise,
    "reference": Reference,
    "ridge": Ridge,
    "scales": Scales,
    "scaling": Scaling,
    "schema": Schema,
    "spectrum": Spectrum,
    "trees": Trees,
    "types": Types,
}
_NAMES = {kind: name for name, kind in _RECORDS.items()}


def write_fit(path: str | os.PathLike[str], schema: Schema, learned: dict[str, Any]) -> None:
    members: dict[str, bytes] = {}
    document = {"format": FORMAT, "version": VERSION, "schema": _encode(schema, members)}
    document["learned"] = {name: _encode(value, members) for name, value in learned.items()}
    members = {_DOCUMENT: json.dumps(document, allow_nan=False).encode()} | members
    with whole_file(Path(path)) as draft, draft.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, contents in members.items():
            # With ZipInfo's fixed date, equal fits give equal files.
            archive.writestr(zipfile.ZipInfo(name), contents)


def read_fit(path: str | os.PathLike[str]) -> tuple[Schema, dict[str, Any]]:
    """Its tensors lie on the CPU."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if (version := document["version"]) <= VERSION:
                learned = {name: _decode(value, archive.read) for name, value in document["learned"].items()}
                return _decode(document["schema"], archive.read), learned
        except MemoryError:
            raise
        except Exception as error:  # ZIP, JSON and NumPy have a dozen kinds between them
            raise ValueError(f"{path} is damaged, or no fit that wmp_torch saved: {error}") from None
    raise ValueError(
        f"{path} has version {version} of the format, and this wmp_torch reads up to {VERSION}: upgrade it"
    )


def as_stored[Value](value: Value) -> Value:
    """A copy on the CPU, just as a file would give it back."""
    members: dict[str, bytes] = {}
    return _decode(_encode(value, members), members.__getitem__)


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    """As JSON, with its arrays among the `members`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return {"array": _add_member(value, members)}
    if isinstance(value, torch.Tensor):
        return {"tensor": _add_member(value.cpu().numpy(), members)}
    if type(value) in _NAMES:
        fields = {name: _encode(getattr(value, name), members) for name in _field_names(value)}
        return {"record": _NAMES[type(value)], "fields": fields}
    if isinstance(value, dict):
        return {"pairs": [[key, _encode(part, members)] for key, part in value.items()]}
    assert type(value) in (list, tuple), f"a fit cannot store a {type(value).__name__}"
    return [_encode(part, members) for part in value]


def _decode(value: Any, read: Callable[[str], bytes]) -> Any:
    match value:
        case list():
            return [_decode(part, read) for part in value]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return np.load(io.BytesIO(read(name)), allow_pickle=False)
        case {"tensor": name}:
            return torch.from_numpy(_decode({"array": name}, read))
        case {"record": kind, "fields": fields}:
            return _RECORDS[kind](**{name: _decode(part, read) for name, part in fields.items()})
        case {"pairs": pairs}:
            return {key: _decode(part, read) for key, part in pairs}
        case dict():
            raise ValueError(f"it holds an unknown object with the keys {list(value)}")
    return value


def _field_names(record: Any) -> Sequence[str]:
    if isinstance(record, BlockModel):
        return ["sizes", "probs"]
    return [field.name for field in dataclasses.fields(record)] if dataclasses.is_dataclass(record) else record._fields


def _add_member(array: np.ndarray, members: dict[str, bytes]) -> str:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    name = f"{len(members)}.npy"
    members[name] = stream.getvalue()
    return name
