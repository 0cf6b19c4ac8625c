"""A result as a data frame, under the user's ids and class names."""

import numpy as np
import pandas as pd

from wmp_torch.inputs.names import PROBABILITY_PREFIX, SOURCES
from wmp_torch.result import Result


def predictions(nodes: pd.Index, classes: pd.Index, result: Result, every_class: bool) -> pd.DataFrame:
    pred, proba, given, reached = (
        part.cpu().numpy() for part in (result.pred, result.proba, result.given, result.reached)
    )
    answered = given | reached
    columns = {
        "node": nodes,
        "label": classes.to_series().convert_dtypes().array.take(np.where(answered, pred, -1), allow_fill=True),
        "probability": np.where(answered, proba[np.arange(len(pred)), pred], np.nan),
        "source": pd.Categorical.from_codes(np.select([given, reached], [0, 1], 2), SOURCES),
    }
    if every_class:
        columns |= {f"{PROBABILITY_PREFIX}{name}": proba[:, j] for j, name in enumerate(classes)}
    return pd.DataFrame(columns)
