import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

from wmp_torch import paper
from wmp_torch.plot import draw_flow


def test_the_chosen_tree_is_drawn_by_depth_with_its_flow_and_labels():
    # Around node 1: a labelled neighbour 0, and a label two steps away at 3.
    labels = np.array([0, -1, -1, 1, -1])
    flow = paper.min_energy_flow(paper.build_trees(nx.path_graph(5), 2), 0.5, labels >= 0)
    _, edges, *dots = draw_flow(flow, labels, 1, Figure().subplots()).collections
    widths = np.array(edges.get_linewidths())
    assert widths / widths[:2].sum() == pytest.approx([5 / 6, 1 / 6, 1 / 6])
    radii = {dot.get_label(): np.hypot(*dot.get_offsets().T).round(9).tolist() for dot in dots}
    assert radii == {"no label": [0, 1], "class 0": [1], "class 1": [2]}
    with pytest.raises(ValueError, match="tree must be"):
        draw_flow(flow, tree=5)
