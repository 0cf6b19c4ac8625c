"""The layer under the tools that are used with APPNP."""

import subprocess
import sys

import pytest
import torch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import APPNP, to_hetero
from torch_geometric.utils import get_num_hops

from wmp_torch.nn import WMPConv

DRAWS = torch.Generator().manual_seed(0)
X, EDGES = torch.randn(12, 3, generator=DRAWS), torch.randint(12, (2, 30), generator=DRAWS).unique(dim=1)


class Net(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def test_hops_are_counted_as_for_appnp():
    assert get_num_hops(Net(WMPConv())) == get_num_hops(Net(APPNP(10, 0.1))) == 1


def test_to_hetero():
    types = [("a", "to", "a"), ("a", "to", "b")]
    out = to_hetero(Net(WMPConv(2)), (["a", "b"], types))({"a": X, "b": -X}, dict.fromkeys(types, EDGES))
    torch.testing.assert_close(out["a"], WMPConv(2)(X, EDGES))
    torch.testing.assert_close(out["b"], WMPConv(2)(torch.cat([X, -X]), EDGES + torch.tensor([[0], [12]]))[12:])


def test_an_edge_mask_multiplies_the_weights():
    net, mask = Net(WMPConv(3)), torch.randn(EDGES.shape[1], generator=DRAWS)
    set_masks(net, mask, EDGES)
    torch.testing.assert_close(net(X, EDGES), WMPConv(3)(X, EDGES, mask.sigmoid()))
    clear_masks(net)
    torch.testing.assert_close(net(X, EDGES), WMPConv(3)(X, EDGES))


def test_the_explainer_finds_the_arc_that_decides():
    x, edges = torch.tensor([[0.0, 0], [9, 0], [0, 1], [5, 5]]), torch.tensor([[1, 2, 0], [0, 0, 3]])
    model = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(Net(WMPConv(2)), GNNExplainer(60, lr=0.1), "model", model, edge_mask_type="object")
    mask = explainer(x, edges, index=0).edge_mask
    assert mask[0] > 0.9 and mask[2] == 0


@pytest.mark.parametrize("learn", [None, "depths", "theta"])
def test_an_exported_program_takes_other_graphs(learn):
    net, (nodes, arcs) = Net(WMPConv(3, theta=0.7, learn=learn)), torch.export.dims("nodes", "arcs", max=2**30)
    program = torch.export.export(net, (X, EDGES), dynamic_shapes=({0: nodes}, {1: arcs})).module()
    torch.testing.assert_close(program(X[:9], EDGES[:, :20] % 9), net(X[:9], EDGES[:, :20] % 9))


def test_a_sparse_tensor_of_torch_sparse():
    adj_t = torch.sparse_coo_tensor(EDGES.flip(0), torch.ones(EDGES.shape[1]), (12, 12), check_invariants=True)

    class SparseTensor:
        def to_torch_sparse_coo_tensor(self):
            return adj_t

    torch.testing.assert_close(WMPConv()(X, SparseTensor()), WMPConv()(X, EDGES))


@pytest.mark.parametrize(
    "spoil",
    [
        "sys.modules['torch_geometric'] = None",
        "del torch.jit.script",
        "import torch_geometric.inspector as pyg; pyg.eval_type = lambda value, names, type_params: value",
    ],
    ids=["absent", "too old for torch", "too old for Python"],
)
def test_it_needs_no_pyg(spoil):
    code = f"import sys, torch; {spoil}; from wmp_torch.nn import WMPConv; "
    code += "assert WMPConv(theta=0)(torch.ones(2), torch.tensor([[0], [1]])).tolist() == [1, 1]"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("learn", ["theta", "transition", "depths"])
def test_a_state_dict_of_the_first_release_gives_the_same_output(learn):
    stored = torch.load(__file__.replace("test_layer_in_pyg.py", "released_layers.pt"))[learn]
    conv = WMPConv(4, channels=3, learn=learn)
    conv.load_state_dict(stored["state"])
    torch.testing.assert_close(conv(stored["x"], stored["edge_index"]), stored["out"])
