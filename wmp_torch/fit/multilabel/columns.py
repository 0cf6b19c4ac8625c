"""The columns on which all targets are regressed. They need no label, so they are made once for all slices."""

from itertools import chain

import torch
from torch import Tensor

from wmp_torch.fit.chunks import map_dense_rows
from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.learners.ridge import CENTRES, Nystroem, standardised
from wmp_torch.fit.multilabel.landmarks import landmark_columns
from wmp_torch.fit.profile import profile_of

# Landmarks cost as much as lanes, so a call with few targets gets fewer.
_LANDMARKS_PER_TARGET = 8
_LANDMARKS = (128, 96, 64, 32, 16)
# So few features can be compared by distance as they are.
_FEW_FEATURES = 64


def regressors(design: Design, targets: int) -> list[list[Tensor]]:
    """For each regression, its blocks [n, any]."""
    work = design.work
    landmarks = next((count for count in _LANDMARKS if count <= _LANDMARKS_PER_TARGET * targets), _LANDMARKS[-1])
    found = [[profile_of(work).traits], [landmark_columns(work, landmarks)]]
    if work.graph.relations:
        found.append([_kernel_columns(design, design.degrees * 0.7), design.degrees / 4])
    if not design.own:
        return found
    around = design.around()
    found += [design.own, design.diffused, [*design.own, *chain.from_iterable(around), design.degrees / 4]]
    if design.table is not None and (own := design.table.scaled).shape[1] <= _FEW_FEATURES:
        for name, blocks in (("own", [own]), ("around", [own, *around[0], design.degrees / 2])):
            summary = standardised(work, f"summary of {name}", torch.cat(blocks, dim=1))
            found.append([_kernel_columns(design, summary), summary / 4])
    return found


def _kernel_columns(design: Design, summary: Tensor) -> Tensor:
    kernel = Nystroem(summary[design.work.tensor(design.labelled[:CENTRES])])
    whitening = kernel.whitening()
    return map_dense_rows(summary, lambda rows: (kernel(rows) @ whitening).half())
