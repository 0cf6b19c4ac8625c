"""The tables of a ranking, on the path g0 to g19."""

import numpy as np
import pytest

from wmp_torch.tables.options import Options
from wmp_torch.tables.ranked import read_ranked

PATH = [(f"g{i}", f"g{i + 1}") for i in range(19)]
REVIEW = "rank,node,score,reasons,label\n1,g7,2.5,,{}\n2,g8,1.5,,{}\n3,g9,0.5,,\n"


@pytest.fixture
def verdicts(save):
    """The numbers of the positives and of the negatives."""

    def read(*texts, positive=False, **options):
        paths = [save(f"known{place}.csv", text) for place, text in enumerate(texts)]
        job = read_ranked(PATH, paths, None, positive, Options(**options))
        return tuple(sorted(int(node[1:]) for node in job.nodes[job.labels == label]) for label in (1, 0))

    return read


def table(name, *cells):
    return f"gene,{name}\n" + "".join(f"g{place},{cell}\n" for place, cell in enumerate(cells, 1))


@pytest.mark.parametrize(
    "text",
    [
        "g1\ng2\ng3\ng4\n",
        "account\ng1\tsee the remarks\ng2\ng3\ng4\n",
        "Details,Values\ngene,score\ng1,7\ng2,8\ng3,9\ng4,5\n",
        table("chromosome", "1", "X", "7", "7"),
        table("score", 0.5, 0.25, 0, 1),
        table("source", "OMIM", "ClinVar", "HGMD", "OMIM"),
        table("checked", "yes", "yes", "Yes", "yes"),
    ],
)
def test_every_row_of_a_list_is_a_positive(verdicts, text):
    assert verdicts(text) == ([1, 2, 3, 4], [])


@pytest.mark.parametrize("name", ["label", "Verdict", "is_fraud", "class"])
@pytest.mark.parametrize("yes, no", [("yes", "no"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("fraud", "cleared")])
def test_a_column_that_is_named_as_a_verdict_is_one(verdicts, name, yes, no):
    assert verdicts(table(name, yes, no, "", yes)) == ([1, 4], [2])


@pytest.mark.parametrize(
    "cells, negatives",
    [
        (("1", "0", "0", "1"), [2, 3]),
        (("x", "", "", "x"), []),
        (("fraud", "not fraud", "pending", "fraud"), [2, 3]),
        (("odd", "normal", "normal", "odd"), [2, 3]),
    ],
)
def test_another_column_that_may_be_a_verdict_is_asked_about(verdicts, cells, negatives):
    text = table("flag", *cells)
    with pytest.raises(ValueError, match="known0.csv, row .: column 'flag' has .*--label-column.*--all-positive"):
        verdicts(text)
    assert verdicts(text, positive=True) == ([1, 2, 3, 4], [])
    assert verdicts(text, positive=[cells[0]]) == ([1, 4], negatives)


@pytest.mark.parametrize("word", ["cleared", "not fraud", "false positive"])
def test_a_column_that_denies_every_row_is_asked_about(verdicts, word):
    with pytest.raises(ValueError, match=f"column 'status' has '{word}'"):
        verdicts("g7\ng8\n", table("status", word, word))


@pytest.mark.parametrize("units", ["-,kg,-", "text,number,text"])
def test_a_row_of_units_does_not_hide_the_verdicts(verdicts, units):
    with pytest.raises(ValueError, match="row 2"):
        verdicts(f"gene,mass,label\n{units}\ng1,2.5,yes\ng2,3.5,no\n")


def test_verdicts_without_a_header_are_asked_about(verdicts):
    with pytest.raises(ValueError, match="row 2: column 2 has 'no'"):
        verdicts("g1,yes\ng2,no\n")
    assert verdicts("g1,yes\ng2,no\n", label_column=2) == ([1], [2])


@pytest.mark.parametrize("cells", [("not fraud", "not fraud"), ("yes", "not fraud")])
def test_a_word_that_is_neither_yes_nor_no_is_asked_about(verdicts, cells):
    with pytest.raises(ValueError, match="known1.csv, row .: cannot tell if 'not fraud' means yes or no"):
        verdicts("g1\ng2\n", REVIEW.format(*cells))


def test_options_for_the_first_table_leave_a_reviewed_list_as_it_is(verdicts):
    first, review = table("flag", "mule", "other", "mule"), REVIEW.format("yes", "no")
    assert verdicts(first, review, positive=True) == ([1, 2, 3, 7], [8])
    assert verdicts(first, review, positive=["mule"]) == ([1, 3, 7], [2, 8])
    assert verdicts(first, review, positive=["mule"], label_column="flag", id_column="gene") == ([1, 3, 7], [2, 8])
    assert verdicts(first, REVIEW.format("yes", "other"), positive=["mule"]) == ([1, 3, 7], [2, 8])
    assert verdicts(first, REVIEW.format("mule", "yes"), positive=["mule"]) == ([1, 3, 7, 8], [2])


def test_beside_a_list_a_named_positive_settles_a_reviewer_s_words(verdicts):
    known = table("year", 2019, 2020, 2021)
    assert verdicts(known, REVIEW.format("yes", "not fraud"), positive=["fraud"]) == ([1, 2, 3, 7], [8])
    assert verdicts(known, REVIEW.format("mule", "yes"), positive=["mule"]) == ([1, 2, 3, 7, 8], [])


def test_the_positive_that_is_named_may_be_0(verdicts):
    assert verdicts(table("label", 0, 1, 0), positive=["0"]) == ([1, 3], [2])


def test_a_positive_that_no_cell_holds_is_an_error(verdicts):
    with pytest.raises(ValueError, match="no cell holds 'mlue'"):
        verdicts(table("flag", "mule", "other"), positive=["mlue"])


@pytest.mark.parametrize(
    "text",
    [
        "gene\ng1, g2, g3\ng4\n",
        "g1\ng2,g3\ng4\ng5\ng6\n",
        "g1, g2, g3, g4\n",
        "g1 g2 g3\ng4 g5 g6\n",
        "MY_SET\tna\tg1\tg2\tg3\n",
    ],
)
def test_several_ids_on_a_line_are_refused(verdicts, text):
    with pytest.raises(ValueError, match="known0.csv.* line"):
        verdicts(text)


@pytest.mark.parametrize("known", [[0, 1, 0, 0, 1], np.array([True, False, False, True, False])])
def test_flags_are_not_the_ids_0_and_1(known):
    with pytest.raises(ValueError, match="flags and not ids"):
        read_ranked([(i, i + 1) for i in range(4)], known, None, False, Options())


def test_a_zero_for_every_other_node_is_explained():
    known = {f"g{i}": int(i < 3) for i in range(20)}
    with pytest.raises(ValueError, match="0 or no marks a known negative"):
        read_ranked(PATH, known, None, False, Options())


def weights_of(save, *texts, name="loss"):
    paths = [save(f"known{place}.csv", text) for place, text in enumerate(texts)]
    job = read_ranked(PATH, paths, None, False, Options(), weights=name)
    return dict(zip(job.nodes[job.labels == 1], job.known_weights[job.labels == 1], strict=True))


def test_weights_of_two_values_are_no_verdicts(save):
    assert weights_of(save, table("loss", 1, 2.5, 1, 1)) == {"g1": 1, "g2": 2.5, "g3": 1, "g4": 1}


@pytest.mark.parametrize("name", ["score", 2])
def test_a_confirmed_node_gets_the_median_weight_and_not_its_score(save, name):
    found = weights_of(save, table("score", 10, 20, 90), REVIEW.format("yes", "no"), name=name)
    assert found == {"g1": 10, "g2": 20, "g3": 90, "g7": 20}


def test_a_negative_needs_no_weight(save):
    assert weights_of(save, "gene,label,loss\ng1,yes,4\ng2,no,\n") == {"g1": 4}


@pytest.mark.parametrize(
    "text, message",
    [
        (table("loss", 3, 0), "row 3: a weight of 0"),
        (table("loss", 3, ""), "row 3: the weight '' is not a number"),
        (table("loss", 3, -2), "row 3: the weight '-2'"),
        ("gene,loss\ng1,3\ng1,4\n", "row 2: this node has another weight"),
        (table("year", 2019, 2020, 2021), "--known-weights names 'loss'"),
    ],
)
def test_bad_weights(save, text, message):
    with pytest.raises(ValueError, match=message):
        weights_of(save, text)
