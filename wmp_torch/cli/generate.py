"""`wmp generate`: a block model as the files that `wmp classify` reads."""

from argparse import Namespace
from contextlib import ExitStack

import numpy as np
import pandas as pd

from wmp_torch.cli.streams import tell
from wmp_torch.native.files import whole_file
from wmp_torch.tables.write import check_outputs, write_table


def run(args: Namespace) -> None:
    check_outputs([args.edges, args.labels, args.truth], [])
    from wmp_torch.cli.demo import draw

    model, edge_index, y, shown = draw(args)
    source, target = edge_index[:, edge_index[0] < edge_index[1]].numpy()
    truth = pd.DataFrame({"node": np.arange(len(y)), "label": y.numpy()})
    # A node without edges gets a row with no label, or no file would name it.
    listed = shown.numpy() | (np.bincount(edge_index[0], minlength=len(y)) == 0)
    labels = truth.assign(label=truth["label"].astype("Int64").where(shown.numpy()))[listed]
    tables = {args.edges: pd.DataFrame({"source": source, "target": target}), args.labels: labels, args.truth: truth}
    with ExitStack() as drafts:
        for path, table in tables.items():
            if path:
                write_table(table, drafts.enter_context(whole_file(path)), like=path)
    tell(
        f"wrote {len(source):,} edges among {len(y):,} nodes to {args.edges} and {shown.sum():,} labels to "
        f"{args.labels} (theta {model.theta:.2f}, SNR {model.snr:.2f})",
    )
