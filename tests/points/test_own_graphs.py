"""Graphs and labels in the forms that people have them give what an edge index and numbers give."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import wmp_torch as wmp

NAMES = np.array(["B cell", "NK", "T cell"], object)


@pytest.fixture(scope="module")
def case():
    edges, y = wmp.BlockModel.planted(300, 3, 12, 0.7).sample(seed=0)
    weight = (1 + edges.sum(0) % 3).float()
    labels = torch.where(torch.arange(300) % 7 == 0, y, -1)
    adjacency = sp.csr_matrix((weight.numpy(), edges.numpy()), (300, 300))
    column = pd.Series(np.where(labels >= 0, NAMES[y], None), [f"cell{i}" for i in range(300)])
    return adjacency, labels, column, wmp.classify(edges, labels, edge_weight=weight)


def as_igraph(adjacency):
    return pytest.importorskip("igraph").Graph.Weighted_Adjacency(adjacency.toarray(), mode="undirected")


FORMS = {
    "sparse": lambda adjacency: adjacency,
    "dense": lambda adjacency: adjacency.toarray(),
    "dense tensor": lambda adjacency: torch.from_numpy(adjacency.toarray()),
    "igraph": as_igraph,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_graph(case, form):
    adjacency, labels, _, expected = case
    torch.testing.assert_close(wmp.classify(FORMS[form](adjacency), labels).proba, expected.proba)


@pytest.mark.parametrize("entry", ["classify", "classify_table"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_named_classes_in_a_column(case, entry, form, dtype):
    adjacency, _, column, expected = case
    result = getattr(wmp, entry)(FORMS[form](adjacency), column.astype(dtype))
    torch.testing.assert_close(result.proba, expected.proba)
    assert result.classes == NAMES.tolist()
    assert result.table["node"].tolist() == column.index.tolist()
    assert result.table["label"].tolist() == NAMES[expected.pred].tolist()
    assert result.suggest(3) == column.index[expected.suggest(3).tolist()].tolist()


def test_names_outside_the_mask_have_no_effect(case):
    adjacency, labels, column, expected = case
    result = wmp.classify(adjacency, column.fillna("A new class").tolist(), labels >= 0)
    torch.testing.assert_close(result.proba, expected.proba)
    torch.testing.assert_close(wmp.classify(adjacency, column.fillna("Unknown")).proba, expected.proba)


def test_two_rows_of_two_integers_stay_an_edge_index():
    assert wmp.Graph(np.array([[0, 2], [1, 3]])).num_nodes == 4
    assert wmp.Graph(np.array([[0.0, 2], [2, 0]])).num_nodes == 2
