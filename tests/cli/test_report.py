import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import wmp_torch as wmp
from wmp_torch.report import render_report
from wmp_torch.report.charts import calibration_bins, depth_chart
from wmp_torch.report.classes import rare_class_lengths

CLASSES = np.array(['"><img src=x>', "{{ 7 * 7 }} </style>"])


class Page(HTMLParser):
    """The tags, the attribute names, and each table as rows of cell texts, under the id of its heading."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.tables, self.in_cell = set(), set(), {}, False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag == "h2":
            self.rows = self.tables[dict(attributes).get("id")] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, text):
        if self.in_cell:
            self.rows[-1][-1] += text


def listed(page):
    """The rows of nodes, by place."""
    return sorted((row for row in page.tables["list"][1:] if len(row) > 1), key=lambda row: int(row[0]))


def percents(cell):
    """An estimate and its bounds."""
    return [int(number) for number in re.fullmatch(r"(\d+)% \((\d+) to (\d+)%\)", cell).groups()]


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
    assert page.tables["links"][0][1:] == CLASSES.tolist()


def test_the_heat_map_shows_the_planted_matrix(case):
    shares = [[float(cell[:-1]) for cell in row[1:]] for row in case[1].tables["links"][1:]]
    np.testing.assert_allclose(shares, [[90, 10], [10, 90]], atol=7)


def test_the_nodes_to_label_next_are_the_suggested_ones(case):
    result, page, _ = case
    assert [row[0] for row in page.tables["next"][1:]] == result.suggest(20)


def test_the_list_comes_first_and_the_method_last(case):
    result, page, _ = case
    assert [name for name in page.tables if name] == ["list", "classes", "next", "disputed", "links", "method"]
    assert all("linked to <script>" in row[3] for row in listed(page))
    assert "theta" not in render_report(result).partition('id="method"')[0]


@pytest.fixture(scope="module")
def accounts():
    """A tenth are fraud. An account has three devices, and nine in ten of them are of its own class."""
    rng, account = np.random.default_rng(0), np.arange(3000).repeat(3)
    bad = (account < 300) ^ (rng.random(9000) < np.where(account < 300, 0.09, 0.01))
    edges = pd.DataFrame(
        {"account_id": account, "device_id": np.where(bad, rng.integers(60, size=9000), rng.integers(60, 600, 9000))}
    )
    return edges, pd.Series(np.where(np.arange(3000) < 300, "fraud", "ok"))[::3]


def test_on_two_kinds_of_node_the_classes_that_share_a_neighbour(accounts):
    page = Page(render_report(wmp.classify_table(*accounts, bipartite=True)))
    # A fraud's device is a bad one in 0.91 of cases, where 0.91 of the accounts are fraud; elsewhere 0.01 are.
    assert float(page.tables["links"][1][1][:-1]) == pytest.approx(100 * (0.91 * 0.91 + 0.09 * 0.01), abs=5)
    assert all(int(row[1]) < 300 for row in listed(page))
    # 200 are still to be found, and they are all but certain.
    lengths = {row[0]: (percents(row[1])[0], percents(row[2])[0]) for row in page.tables["trust"][1:]}
    assert lengths["100"][0] > 70 and lengths["300"] == pytest.approx((67, 100), abs=8)


def test_a_ranking_opens_with_its_list(accounts):
    ranking = wmp.rank_table(accounts[0], list(range(0, 300, 6)), bipartite=True, share=0.1)
    page = Page(render_report(ranking))
    assert list(page.tables) == ["list", "trust", "method"]
    assert [int(row[1]) for row in listed(page)] == ranking.table["node"][:20].tolist()
    for _, precision, recall, _ in page.tables["trust"][1:]:
        assert all(low <= estimate <= high for estimate, low, high in map(percents, (precision, recall)))


def test_linked_nodes_stand_together_with_their_attributes():
    """Ann and Bob share a device with one known account, and Cy and Di a card with the other."""
    links = {
        "k1": ("d1", ""),
        "ann": ("d1", ""),
        "bob": ("d1", ""),
        "k2": ("", "c1"),
        "cy": ("", "c1"),
        "di": ("", "c1"),
    }
    links |= {f"u{number}": (f"own{number}", "") for number in range(30)}
    edges = pd.DataFrame(links.values(), pd.Index(links, name="account"), ["device", "card"])
    features = pd.DataFrame({"opened": "2024-03-05", "plan": "<b>paid"}, edges.index).assign(age=range(36))
    page = Page(render_report(wmp.rank_table(edges, ["k1", "k2"], links="device,card", features=features)))
    rows = page.tables["list"][1:7]
    groups = {rows[first][0]: {row[1] for row in rows[first + 1 : first + 3]} for first in (0, 3)}
    assert groups == {"These 2 are tied by device d1": {"ann", "bob"}, "These 2 are tied by card c1": {"cy", "di"}}
    why = next(row[3] for row in listed(page) if row[1] == "bob")
    assert "opened 2024-03-05 plan <b>paid age 2" in why and "shares device d1 with known k1" in why


def test_the_precision_of_a_rare_class_lies_in_its_interval():
    """One column tells the classes apart, and only roughly."""
    held = []
    for seed in range(8):
        rng = np.random.default_rng([seed, 2])
        y = (rng.random(4000) < 0.15).astype(int)
        is_shown = rng.random(4000) < 0.3
        x = rng.normal(size=(4000, 3)) + np.outer(y, [1.2, 0, 0])
        result = wmp.classify(rng.integers(4000, size=(2, 8000)), y, is_shown, x=x)
        found = y[~is_shown][np.argsort(-result.proba[~is_shown, 1].numpy())]
        for top, recall, precision in rare_class_lengths(result, 1):
            held.append(precision.low <= found[:top].mean() <= precision.high)
            held.append(recall.low <= found[:top].sum() / found.sum() <= recall.high)
    assert len(held) > 12 and np.mean(held) >= 0.8


def test_a_wrong_label_heads_the_disputed(case):
    _, page, wrong = case
    assert page.tables["disputed"][1][0] == wrong


def test_a_result_of_classify_with_nothing_held_out():
    result = wmp.classify(np.array([[0, 2], [1, 3]]), np.array([0, -1, 1, -1]))
    page = Page(render_report(result))
    assert [row[:3] for row in page.tables["classes"][1:]] == [["0", "1", "1"], ["1", "1", "1"]]


def test_calibration_bins_of_calibrated_draws_lie_on_the_diagonal():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 50_000)
    stated, right, counts = np.transpose(calibration_bins(confidence, rng.random(50_000) < confidence))
    np.testing.assert_allclose(right, stated, atol=0.025)
    assert counts.tolist() == [5000] * 10


@pytest.mark.parametrize("accuracies", [{1: 1.0}, {1: 0.0, 2: 0.0}, {1: 0.5, 2: 0.5}, {1: 0.03, 4: 0.99}])
def test_points_stay_inside_the_chart(accuracies):
    assert all(0 <= point.x <= 1 and 0 <= point.y <= 1 for point in depth_chart(accuracies, 1).points)
