"""Each classifier through the commands, as a user meets it."""

import json
import sys

import pyarrow.csv
import pytest

from tests.broker.messages import read_table
from tests.samples import sample_table

KINDS = {"phishing": "mail", "sentiment": "text", "images": "image"}
OPTIONS = {
    "phishing": [],
    "sentiment": ["--features", "text"],
    "images": ["--set", "images.network=thumbnail"],
}
CLASS_OF = {"1": "negative", "5": "positive"}

each_model = pytest.mark.parametrize("name", KINDS)


def write(name, path, size, seed=0, labelled=True):
    """The records as a user would have them, and the class of each by its name."""
    kind = KINDS[name]
    table = sample_table(kind, size, seed)
    suffix = {"mail": ".eml", "image": ".png", "text": ""}[kind]
    path.mkdir()
    if kind == "text":
        pyarrow.csv.write_csv(table if labelled else table.drop_columns("label"), path / "reviews.csv")
    else:
        for row in table.to_pylist():
            folder = path / row["label"] if labelled else path
            folder.mkdir(exist_ok=True)
            (folder / f"{row['name']}{suffix}").write_bytes(row[kind])
    return {f"{row['name']}{suffix}": CLASS_OF.get(row["label"], row["label"]) for row in table.to_pylist()}


def run(cli, source, name, out, *options):
    finished = cli("run", source, "--model", name, *OPTIONS[name], "--out", out, *options)
    assert finished.code == 0, finished.err
    return [json.loads(line) for line in out.read_text().splitlines()]


@each_model
def test_a_saved_model_names_the_class_of_unlabelled_input(cli, tmp_path, name):
    write(name, tmp_path / "old", 200)
    due = write(name, tmp_path / "new", 20, seed=1, labelled=False)
    state, out = tmp_path / "model.state", tmp_path / "out.jsonl"
    run(cli, tmp_path / "old", name, out, "--save", state, "--label", "label")
    rows = run(cli, tmp_path / "new", name, out, "--load", state, "--no-learn")
    assert {row["name"]: row["prediction"] for row in rows} == due


@each_model
def test_evaluate_scores_the_predictions(cli, tmp_path, name):
    write(name, tmp_path / "in", 200)
    finished = cli("evaluate", tmp_path / "in", "--model", name, *OPTIONS[name], "--shuffle", 1, "--json")
    assert json.loads(finished.out)["models"][name]["accuracy_second_half"] > 0.95


@each_model
@pytest.mark.kafka
@pytest.mark.parametrize("format", ["json", "arrow"])
def test_kafka_with_a_restart_gives_what_run_gives(site, cli, tmp_path, name, format):
    write(name, tmp_path / "in", 40)
    due = run(cli, tmp_path / "in", name, tmp_path / "out.jsonl", "--loop", "--limit", 80)
    for _ in range(2):
        assert cli("produce", tmp_path / "in", *site.arguments("produce")[1:5], "--format", format).code == 0
        site.drain("--model", name, *OPTIONS[name])
    got = read_table(site.connection, f"{site.group}.assignments")
    assert got.select(list(due[0])).to_pylist() == due


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("phishing", "selectolax", "text"), ("images", "timm", "images")]
)
def test_a_missing_extra_gets_its_install_command(cli, tmp_path, monkeypatch, name, module, extra):
    write(name, tmp_path / "in", 1)
    ours = (
        "idestream_core.models.classification.features.mail",
        "idestream_core.models.classification.phishing",
        "idestream_core.models.classification.features.pictures.network",
    )
    for loaded in [loaded for loaded in sys.modules if loaded.startswith((*ours, module))]:
        monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, module, None)
    finished = cli("run", tmp_path / "in", "--model", name)
    assert finished.code == 1
    assert f'pip install ".[{extra}]"' in finished.err
