from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import wmp_torch as wmp
from wmp_torch.report import render_report
from wmp_torch.report.charts import calibration_bins, depth_chart

CLASSES = np.array(['"><img src=x>', "{{ 7 * 7 }} </style>"])


class Page(HTMLParser):
    """The tags, the attribute names, and each table as rows of cell texts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.tables, self.in_cell = set(), set(), [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, text):
        if self.in_cell:
            self.tables[-1][-1][-1] += text


@pytest.fixture(scope="module")
def case():
    """Half of the labels are shown, and that of the best-connected node is wrong."""
    edge_index, y = wmp.BlockModel.planted(400, 2, 12, 0.8).sample(seed=0)
    names = np.array([f"<script>alert('{i}')</script>" for i in range(400)])
    wrong = int(edge_index[0].bincount()[:200].argmax())
    y[wrong] = 1 - y[wrong]
    edges = pd.DataFrame({"source": names[edge_index[0]], "target": names[edge_index[1]]})
    result = wmp.classify_table(edges, pd.DataFrame({"node": names[:200], "label": CLASSES[y[:200]]}))
    return result, Page(render_report(result)), names[wrong]


def test_names_stay_text_and_nothing_is_fetched(case):
    _, page, _ = case
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert page.tables[0][0][1:] == CLASSES.tolist()


def test_the_heat_map_shows_the_planted_matrix(case):
    shares = [[float(cell[:-1]) for cell in row[1:]] for row in case[1].tables[0][1:]]
    np.testing.assert_allclose(shares, [[90, 10], [10, 90]], atol=7)


def test_the_least_certain_nodes_are_listed_in_order(case):
    result, page, _ = case
    inferred = result.table[result.table["source"] == "inferred"].set_index("node")["probability"]
    assert inferred[[row[0] for row in page.tables[2][1:]]].tolist() == inferred.nsmallest(20).tolist()


def test_a_wrong_label_heads_the_disputed(case):
    _, page, wrong = case
    assert page.tables[3][1][0] == wrong


def test_a_result_of_classify_with_nothing_held_out():
    result = wmp.classify(np.array([[0, 2], [1, 3]]), np.array([0, -1, 1, -1]))
    page = Page(render_report(result))
    assert [row[:3] for row in page.tables[1][1:]] == [["0", "1", "1"], ["1", "1", "1"]]


def test_calibration_bins_of_calibrated_draws_lie_on_the_diagonal():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 50_000)
    stated, right, counts = np.transpose(calibration_bins(confidence, rng.random(50_000) < confidence))
    np.testing.assert_allclose(right, stated, atol=0.025)
    assert counts.tolist() == [5000] * 10


@pytest.mark.parametrize("accuracies", [{1: 1.0}, {1: 0.0, 2: 0.0}, {1: 0.5, 2: 0.5}, {1: 0.03, 4: 0.99}])
def test_points_stay_inside_the_chart(accuracies):
    assert all(0 <= point.x <= 1 and 0 <= point.y <= 1 for point in depth_chart(accuracies, 1).points)
