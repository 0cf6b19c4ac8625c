"""An analyst's tables, through the command. Accounts 0 to 59 of 600 are bad."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wmp_torch.cli import main

ACCOUNT, BAD = np.arange(600), np.arange(600) < 60
KNOWN = ACCOUNT[:60:3]


@pytest.fixture
def wmp(tmp_path, monkeypatch, capsys):
    """Bad accounts share the last 20 of 200 devices. Transfers go anywhere, and only bad accounts never receive."""
    monkeypatch.chdir(tmp_path)
    rng, account = np.random.default_rng(0), ACCOUNT.repeat(2)
    device = np.where(BAD[account], rng.integers(180, 200, 1200), rng.integers(183, size=1200))
    pd.DataFrame({"account_id": account, "device_id": device}).to_csv("devices.csv", index=False)
    pd.DataFrame({"sender": rng.integers(600, size=4000), "receiver": rng.integers(60, 600, 4000)}).to_csv(
        "transfers.csv", index=False
    )
    u, v = rng.integers(600, size=(2, 4000))
    ratings = {
        "from": u,
        "to": v,
        "rating": np.where(BAD[u] | BAD[v], -3, 2),
        "how": np.where(BAD[u] | BAD[v], "cash", "card"),
    }
    pd.DataFrame(ratings).to_csv("ratings.csv", index=False)
    Path("known.csv").write_text("".join(f"{node}\n" for node in KNOWN))
    sheet = pd.DataFrame({"account": ACCOUNT, "label": np.where(ACCOUNT % 3, "", np.where(BAD, "bad", "good"))})
    sheet["age"] = np.where(ACCOUNT % 11, rng.lognormal(np.where(BAD, 0, 4)), np.nan)
    sheet["plan"] = np.where(BAD, "trial", rng.choice(["paid", "gift", ""], 600))
    sheet.to_csv("sheet.csv", index=False)

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        return (pd.read_csv(io.StringIO(out)) if out else None) if status == 0 else status, err

    return run


def found(table):
    """The share of bad accounts among the first 40 of a ranking, or the 40 likeliest."""
    table = table if "rank" in table else table[table.source != "given"].sort_values("p_bad", ascending=False)
    return (table.node[:40] < 60).mean()


JOBS = pytest.mark.parametrize("job", ["rank {} known.csv", "classify {} sheet.csv"])


def test_a_bare_list_gives_a_sorted_list_with_reasons(wmp):
    assert wmp("rank devices.csv known.csv --bipartite -o review.csv --report report.html")[0] is None
    table = pd.read_csv("review.csv")
    assert list(table) == ["rank", "node", "score", "reasons", "label"]
    assert table["rank"].tolist() == list(range(1, 581)) and table.score.is_monotonic_decreasing
    assert set(table.node) == set(ACCOUNT) - set(KNOWN) and found(table) > 0.9
    assert table.reasons.notna().tolist() == [True] * 100 + [False] * 480
    named = table.reasons[:10].str.extract(r"^shares device (\d+) with known (\d+)").astype(int)
    devices = pd.read_csv("devices.csv").groupby("account_id").device_id.agg(set)
    for node, (device, known) in zip(table.node, named.to_numpy(), strict=False):
        assert known in KNOWN and device in devices[known] & devices[node]
    assert "Review these first" in Path("report.html").read_text("utf-8")


def test_a_share_gives_probabilities(wmp):
    table, summary = wmp("rank devices.csv known.csv --bipartite --share 0.1")
    assert table.probability.sum() == pytest.approx(40, abs=0.5) and table.probability[:20].mean() > 0.7
    assert "precision" in summary


def test_the_next_day_the_reviewed_list_goes_back_in(wmp):
    table = wmp("rank devices.csv known.csv --bipartite")[0]
    table.assign(label=["yes", "no", "no"] + [None] * 577).to_csv("review.csv", index=False)
    Path("cleared.csv").write_text(f"account_id\n{KNOWN[0]}\n")
    again, summary = wmp("rank devices.csv known.csv --bipartite --labels review.csv --negatives cleared.csv")
    assert set(table.node) - set(again.dropna(subset="rank").node) == set(table.node[:3])
    assert "20 known positives, 3 known negatives" in summary and "cleared.csv: adds 0 labels, and changes 1" in summary


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_only_the_latest_list_is_handed_back(wmp, suffix):
    read = getattr(pd, f"read_{suffix}")
    said = {}
    later = ""
    for day, words in enumerate([["yes", "no", "unsure"], [], ["no", "yes", "yes", "Not sure"], []]):
        name = f"review-{day}.{suffix}"
        assert wmp(f"rank devices.csv known.csv --bipartite {later} -o {name}")[0] is None
        table = read(name).astype({"node": int, "label": object})
        assert dict(table.dropna(subset="label")[["node", "label"]].to_numpy()) == said
        assert sorted(table.node) == sorted(set(ACCOUNT) - set(KNOWN))
        assert table["rank"].isna().tolist() == table.label.isin(["yes", "no"]).tolist()
        table.loc[: len(words) - 1, "label"] = words
        said |= {node: word.replace("Not ", "un") for node, word in zip(table.node, words, strict=False)}
        getattr(table, f"to_{suffix}")(name, index=False)
        later = f"--labels {name}"


def test_carried_verdicts_keep_their_sense_where_no_marks_a_positive(wmp):
    Path("legit.csv").write_text("account,legit\n0,no\n3,no\n6,no\n100,yes\n")
    Path("review.csv").write_text("rank,node,score,reasons,label\n1,1,2.5,,no\n2,2,2,,no\n3,200,1,,yes\n")
    job = "rank devices.csv legit.csv --bipartite --positive no"
    for files in ("--labels review.csv -o review-2.csv", "--labels review-2.csv"):
        assert "5 known positives, 2 known negatives" in wmp(f"{job} {files}")[1]


def test_a_carried_verdict_can_be_changed(wmp):
    Path("review.csv").write_text("rank,node,score,reasons,label\n1,1,2.5,,\n,2,,,unsure\n,4,,,no\n,3,,,unsure\n")
    table, summary = wmp("rank devices.csv known.csv --bipartite --labels review.csv")
    assert "19 known positives, 1 known negative" in summary
    assert table.set_index("node")["rank"][[1, 2, 3, 4]].notna().tolist() == [True, True, True, False]


def test_a_list_of_the_released_version_loads(wmp):
    Path("review.csv").write_text(
        "rank,node,score,probability,reasons,label\n"
        '1,1,4.75,0.9,"links to known nodes 93% (3, 6); against: class sizes 7%",yes\n'
        '2,70,4.5,0.8,"links to known nodes 80% (9); numbers of links 20%",no\n3,2,1.25,0.5,,\n'
    )
    table, summary = wmp("rank devices.csv known.csv --bipartite --labels review.csv")
    assert "21 known positives, 1 known negative" in summary
    assert table[["node", "label"]][-2:].to_numpy().tolist() == [[1, "yes"], [70, "no"]]


def test_a_table_of_verdicts_is_not_taken_for_a_list(wmp):
    assert "20 known positives, 180 known negatives" in wmp("rank devices.csv sheet.csv --bipartite")[1]
    pd.DataFrame({"account": KNOWN, "reason": ["chargeback", "mule"] * 10}).to_csv("why.csv", index=False)
    assert "--positive" in wmp("rank devices.csv why.csv --bipartite")[1]
    assert "20 known positives\n" in wmp("rank devices.csv why.csv --bipartite --all-positive")[1]
    assert "10 known positives, 10 known neg" in wmp("rank devices.csv why.csv --bipartite --positive mule")[1]


@JOBS
def test_ids_that_two_kinds_share_are_asked_about(wmp, job):
    status, error = wmp(job.format("devices.csv"))
    assert status == 1 and "'account_id', 'device_id' may be two kinds of node" in error and "--bipartite" in error
    table, summary = wmp(job.format("devices.csv") + " --bipartite")
    assert found(table) > 0.9 and table.node.is_unique and "800 nodes" in summary
    assert "600 nodes" in wmp(job.format("devices.csv") + " --no-bipartite")[1]


def test_the_ids_column_says_which_kind_is_known(wmp):
    Path("bad_devices.csv").write_text("device\n199\n198\n197\n196\n")
    table = wmp("rank devices.csv bad_devices.csv --bipartite")[0]
    assert len(table) == 196 and (table.node[:10] >= 180).all()


@JOBS
def test_konect_s_bipartite_files(wmp, job):
    Path("out.devices").write_text(
        "% bip unweighted\n% 1200 600 200\n" + pd.read_csv("devices.csv").to_csv(sep=" ", index=False, header=False)
    )
    assert found(wmp(job.format("out.devices"))[0]) > 0.9


@JOBS
@pytest.mark.parametrize(
    "edges, option",
    [
        ("transfers.csv", "--directed"),
        ("ratings.csv", "--sign rating"),
        ("ratings.csv", "--sign rating --weight rating"),
        ("ratings.csv", "--edge-type how"),
        ("ratings.csv", "--edges devices.csv --bipartite"),
        ("ratings.csv", "--features sheet.csv --feature-columns age"),
        ("ratings.csv", "--features sheet.csv --feature-columns plan"),
    ],
)
def test_each_kind_of_evidence_is_used_when_asked_for(wmp, job, edges, option):
    assert found(wmp(f"{job.format(edges)} {option}")[0]) > 0.6
    assert edges == "transfers.csv" or found(wmp(job.format(edges))[0]) < 0.3


def test_features_from_the_label_sheet_never_hold_the_label(wmp):
    table, summary = wmp("classify ratings.csv sheet.csv --feature-columns age,plan --reasons 5")
    assert found(table) > 0.9 and table.reasons.dropna().str.contains("plan = trial|age = ").tolist() == [True] * 5
    assert "features from columns 'age', 'plan'" in wmp("classify ratings.csv sheet.csv --features sheet.csv")[1]
    assert "cannot be a feature" in wmp("classify ratings.csv sheet.csv --feature-columns age,label")[1]
    pd.read_csv("sheet.csv").dropna(subset="label").to_csv("labelled.csv", index=False)
    assert "no unlabelled node has features" in wmp("classify ratings.csv labelled.csv --feature-columns age")[1]


def test_a_later_file_of_labels_overrules(wmp):
    Path("later.csv").write_text("id,label\n0,Good\n1,bad\n3,bad\n")
    table, summary = wmp("classify devices.csv sheet.csv --bipartite --labels later.csv")
    assert table.label[:2].tolist() == ["good", "bad"] and "later.csv: adds 1 labels, and changes 1" in summary


def test_validation_labels(wmp):
    pd.DataFrame({"id": ACCOUNT, "label": np.where(BAD, "bad", "good")})[1::3].to_csv("val.csv", index=False)
    table, summary = wmp("classify devices.csv sheet.csv --bipartite --validation val.csv")
    assert "200 trusted labels, 200 validation labels" in summary and (table.source == "given").sum() == 200
    assert "'0' is among the labels too" in wmp("classify devices.csv sheet.csv --bipartite --validation sheet.csv")[1]


def test_one_class_points_to_rank(wmp):
    Path("one.csv").write_text("id,label\n0,bad\n3,bad\n")
    assert (
        "wmp rank" in wmp("classify ratings.csv one.csv")[1] and "wmp rank" in wmp("classify ratings.csv known.csv")[1]
    )
