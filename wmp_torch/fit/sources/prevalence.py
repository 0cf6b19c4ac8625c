"""The logarithm of each class's share."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.terms import Context, Finding, Rows, Terms


def find(context: Context) -> Finding:
    scores = np.log(context.shares.held)
    # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
    table = torch.from_numpy((scores - scores.max(1, keepdims=True)).round(12).T)
    table = table.to(context.problem.graph.device, torch.float32, non_blocking=True)
    probed, prior = table[None, :, context.seeds.folds.probes.runs], (1.0, 0.1)
    return Finding([Terms(("shares",), probed, partial(_scores, table[:, -1:]), prior, informs=False, unaided=1.0)])


def _scores(shares: Tensor, _: Rows) -> list[Tensor]:
    return [shares]
