import csv
import json

import pyarrow.parquet as pq
import pytest

from idestream_core.evaluation.labelled import figures
from tests import samples
from tests.streams import generate, write_csv


def evaluate(cli, *arguments):
    code, out, err = cli("evaluate", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def outputs_of_run(cli, source, *options):
    out = source.with_name("out.csv")
    cli("run", source, "--out", out, *options)
    return list(csv.DictReader(out.read_text().splitlines()))


def test_each_model_gets_the_figures_of_its_own_run_beside_one_cluster(cli, tmp_path):
    source = write_csv(tmp_path / "in.csv", generate("births", 5_500, dims=3, phase=3_000, noise=0.02))
    report = evaluate(cli, source, "--model", "ide", "--model", "som", "--noise", "-1")
    for model in ("ide", "som"):
        rows = outputs_of_run(cli, source, "--model", model)
        expected = figures([row["label"] for row in rows], [int(row["cluster"]) for row in rows], noise="-1")
        assert {name: report["models"][model][name] for name in expected} == pytest.approx(expected)
    baseline = report["baseline"]["one cluster"]
    assert (baseline["ari_window"], baseline["k"]) == (pytest.approx(0, abs=1e-9), 1)


def test_without_labels_it_scores_geometry(cli, tmp_path):
    report = evaluate(cli, write_csv(tmp_path / "in.csv", generate("steady", 4_000, dims=3), labelled=False))
    found, baseline = report["models"]["ide"], report["baseline"]["one cluster"]
    assert found["silhouette"] > 0.7 > found["davies_bouldin"]
    assert found["squared_error"] < baseline["squared_error"] / 10
    assert baseline == {"squared_error": pytest.approx(3, abs=0.1)}


def test_the_table_says_when_a_stream_is_short_and_counts_its_rejects(cli, tmp_path):
    source = write_csv(tmp_path / "in.csv", generate("steady", 500, dims=2))
    source.write_text(source.read_text() + ",,1\n")
    lines = cli("evaluate", source).out.splitlines()
    assert lines[0].startswith("501 records, 1 rejected")
    assert "short" in lines[0]
    assert lines[2].split() == ["ide", "one", "cluster"]
    assert lines[3].split()[::2] == ["ari_window", "0.000"]


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (30, (), "nothing to score"),
        (200, ("--loop",), "--limit"),
        (200, ("--by", "label"), "--by"),
        (200, ("--label", "x"), "no column"),
    ],
)
def test_what_cannot_be_scored_is_refused(cli, tmp_path, size, options, message):
    code, out, err = cli(
        "evaluate", write_csv(tmp_path / "in.csv", generate("steady", size, dims=2)), *options
    )
    assert (code, out) == (1, "")
    assert message in err


def test_a_classifier_and_its_members_are_scored_as_they_answered(cli, tmp_path):
    source = tmp_path / "mail.parquet"
    pq.write_table(samples.sample_table("mail", 80, 0), source)
    report, rows = (
        evaluate(cli, source, "--model", "phishing"),
        outputs_of_run(cli, source, "--model", "phishing"),
    )
    for name, column in {"phishing": "prediction", "phishing.svm": "svm", "phishing.pnn": "pnn"}.items():
        right = [row[column] == row["label"] for row in rows]
        assert report["models"][name]["accuracy"] == sum(right) / 80
        assert report["models"][name]["accuracy_second_half"] == sum(right[40:]) / 40
    assert [figures["balanced_accuracy"] for figures in report["baseline"].values()] == [0.5]
