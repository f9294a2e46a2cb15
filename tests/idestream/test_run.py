import csv
import io
import json

import pyarrow.parquet as pq
import pytest

from idestream_core.evaluation.agreement import adjusted_rand, cross_count
from idestream_producers.readers import content
from tests.streams import generate, write_csv


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "in.csv", generate("births", 3000, dims=3, phase=1500))
    return tmp_path


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_results_go_to_stdout_and_all_else_to_stderr(cli):
    code, out, err = cli("run", "in.csv")
    assert code == 0
    assert out.startswith("row,model,cluster,score,outlier,label,reason\n0,ide,")
    assert [int(line["row"]) for line in table(out)] == list(range(3000))
    assert "3,000 records" in err


def test_the_three_formats_hold_the_same_outputs(cli, folder):
    for name in ("a.csv", "a.jsonl", "a.parquet"):
        assert cli("run", "in.csv", "--out", name).code == 0
    stored = pq.read_table("a.parquet").to_pylist()
    assert [json.loads(line) for line in (folder / "a.jsonl").read_text().splitlines()] == stored
    written = [(int(x["cluster"]), float(x["score"])) for x in table((folder / "a.csv").read_text())]
    assert written == [(line["cluster"], line["score"]) for line in stored]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_file_is_the_same_when_another_thread_writes_it(cli, folder, monkeypatch, suffix):
    monkeypatch.setattr(content, "BLOCK_BYTES", 2000)
    for cores in (1, 2):
        monkeypatch.setattr("pyarrow.cpu_count", lambda cores=cores: cores)
        assert cli("run", "in.csv", "--out", f"{cores}.{suffix}").code == 0
    assert (folder / f"1.{suffix}").read_bytes() == (folder / f"2.{suffix}").read_bytes()


def test_the_output_does_not_depend_on_how_the_file_was_cut(cli, monkeypatch):
    whole = cli("run", "in.csv").out
    monkeypatch.setattr(content, "BLOCK_BYTES", 2000)
    assert cli("run", "in.csv").out == whole


def test_events_and_a_report_are_written(cli, folder):
    assert cli("run", "in.csv", "--events", "e.jsonl", "--report", "r.html").code == 0
    events = [json.loads(line) for line in (folder / "e.jsonl").read_text().splitlines()]
    assert any(event["type"] == "born" and event["row"] >= 1500 for event in events)
    assert "in.csv" in (folder / "r.html").read_text()
    assert not list(folder.glob("*partial*"))


def test_rejects_are_listed_and_counted_and_keep_their_rows(cli, folder):
    lines = (folder / "in.csv").read_text().splitlines()
    lines[500:502] = ["1,2", "?,?,?,0"]
    (folder / "in.csv").write_text("\n".join(lines))
    code, out, err = cli("run", "in.csv", "--rejects", "r.jsonl")
    rejects = [json.loads(line) for line in (folder / "r.jsonl").read_text().splitlines()]
    assert code == 0
    assert [(reject["row"], reject["line"]) for reject in rejects] == [(499, 501), (500, 502)]
    assert {int(line["row"]) for line in table(out)} == set(range(3000)) - {499, 500}
    assert all(reject["reason"] in err.replace(" ", "_") for reject in rejects)


def test_saved_loaded_and_continued_equals_one_run(cli, folder):
    header, *lines = (folder / "in.csv").read_text().splitlines(keepends=True)
    (folder / "rest.csv").write_text(header + "".join(lines[1520:]))
    first = cli("run", "in.csv", "--limit", 1520, "--save", "m.state").out
    second = cli("run", "rest.csv", "--load", "m.state", "--save", "m.state").out
    assert table(first) + table(second) == table(cli("run", "in.csv").out)


def test_a_loaded_model_that_does_not_learn_answers_each_record_alike(cli):
    cli("run", "in.csv", "--save", "m.state")
    lines = table(cli("run", "in.csv", "--load", "m.state", "--no-learn", "--loop", "--limit", 6000).out)
    assert lines[0]["row"] == "0"
    answers = [(line["cluster"], line["score"]) for line in lines]
    assert answers[:3000] == answers[3000:]


@pytest.mark.parametrize("size", [40, 150])
def test_relabelling_answers_every_row_of_a_short_file(cli, folder, size):
    stream = generate("steady", size, dims=3)
    write_csv(folder / "short.csv", stream)
    lines = table(cli("run", "short.csv", "--relabel").out)
    clusters = [int(line["cluster"]) for line in lines]
    assert [int(line["row"]) for line in lines] == list(range(size))
    assert min(clusters) >= 0
    assert size < 100 or adjusted_rand(cross_count(stream.labels, clusters)) > 0.95


def test_copied_text_stays_text_in_a_spreadsheet(cli, folder):
    notes = ["=1+1", "@SUM(A1)", "+x", "-x", " =1", "a;=1", 'say "hi",\nthen go', "-2.5", "007"]
    safe = ["'=1+1", "'@SUM(A1)", "'+x", "'-x", "' =1", *notes[5:]]
    lines = [json.dumps({"x": n % 3 / 2, "=note": note}) for n, note in enumerate(notes)]
    (folder / "n.jsonl").write_text("\n".join(lines))
    arguments = ["run", "n.jsonl", "--keep", "=note"]
    out = cli(*arguments).out
    assert [line["'=note"] for line in table(out)] == safe
    assert ',"a;=1",\n' in out
    cli(*arguments, "--out", "n.parquet")
    assert pq.read_table("n.parquet")["=note"].to_pylist() == notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.csv", "gone.csv: no such file"),
        ("in.csv --features nope", "no column 'nope'"),
        ("in.csv --limit 5 --label nope", "no column 'nope'"),
        ("in.csv --model nope", "no model 'nope'"),
        ("in.csv --set ide", "MODEL.PARAMETER=VALUE"),
        ("in.csv --limit 0", "--limit"),
        ("in.csv --rate nan", "--rate"),
        ("in.csv --no-learn", "--load"),
        ("in.csv --load in.csv", "not a saved idestream state"),
        ("in.csv --loop --relabel", "--relabel"),
        ("in.csv --events in.csv", "would overwrite an input"),
        ("in.csv --save link.csv", "would overwrite an input"),
        ("in.csv --load m.state --events m.state", "would overwrite an input"),
        (".", "lies in the input folder"),
        ("in.csv --events ./old.csv", "both name"),
        ("in.csv --out a.xlsx", "must end in .csv"),
        ("in.csv --report no/such/r.html", "no/such/r.html: No such file"),
        ("empty.csv", "holds no records"),
        ("junk.jsonl", "every record of junk.jsonl was rejected (2 not_json)"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(cli, folder, arguments, message):
    for name, text in {"old.csv": "earlier", "m.state": "", "empty.csv": "", "junk.jsonl": "a\nb"}.items():
        (folder / name).write_text(text)
    (folder / "link.csv").symlink_to("in.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code, _, err = cli("run", "--out", "old.csv", *arguments.split())
    [line] = err.splitlines()
    assert code != 0
    assert message in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_run_that_read_nothing_still_lists_its_rejects(cli, folder):
    (folder / "junk.jsonl").write_text("a\nb\n")
    assert cli("run", "junk.jsonl", "--rejects", "r.csv").code == 1
    assert [line["line"] for line in table((folder / "r.csv").read_text())] == ["1", "2"]


def test_a_new_result_keeps_the_permissions_and_links_of_the_old(cli, folder):
    (folder / "real.csv").touch(0o600)
    (folder / "latest.csv").symlink_to("real.csv")
    cli("run", "in.csv", "--out", "latest.csv")
    assert len(table((folder / "real.csv").read_text())) == 3000
    assert (folder / "real.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("order", [[], ["--shuffle", 1]])
def test_a_reject_from_a_folder_names_its_file_whichever_stage_finds_it(cli, folder, order):
    (folder / "days").mkdir()
    (folder / "days" / "monday.csv").write_text("a,b\n" + "1.5,2\n0.5,1\n" * 50 + "1,2,3\n")
    (folder / "days" / "tuesday.csv").write_text("a,b\n1.5,2\n?,?\n1,2\n")
    assert cli("run", "days", "--rejects", "rejects.csv", *order).code == 0
    rejects = table((folder / "rejects.csv").read_text())
    assert {(reject["detail"].split(":")[0], reject["line"], reject["reason"]) for reject in rejects} == {
        ("monday.csv", "102", "ragged"),
        ("tuesday.csv", "3", "no_features"),
    }


def test_an_output_does_not_overwrite_a_table_that_a_folder_links_to(cli, folder):
    (folder / "days").mkdir()
    (folder / "days" / "monday.csv").symlink_to(folder / "in.csv")
    assert "would overwrite an input" in cli("run", "days", "--out", "in.csv").err


@pytest.mark.parametrize(
    ("options", "told"), [(["--limit", 150], True), (["--limit", 150, "--relabel"], False), ([], False)]
)
def test_a_short_file_is_told_how_to_get_every_answer(cli, options, told):
    assert ("--relabel" in cli("run", "in.csv", *options).err) == told


def test_a_file_with_nothing_to_measure_is_refused_with_its_columns(cli, folder):
    (folder / "names.csv").write_text("id,name\n" + "7,Ada\n8,Bo\n9,Cy\n")
    code, _, err = cli("run", "names.csv")
    assert code == 1
    assert "no measurements to cluster in id (id); name (text)" in err


def test_a_classifier_reports_accuracy_only_in_a_run_with_labels(cli, folder):
    (folder / "rated.csv").write_text("text,label\n" + "lovely,5\nawful,1\n" * 20)
    (folder / "new.csv").write_text("text\nlovely\n")
    assert "% right" in cli("run", "rated.csv", "--model", "sentiment", "--save", "s").err
    code, _, err = cli("run", "new.csv", "--model", "sentiment", "--load", "s", "--no-learn")
    assert code == 0
    assert "% right" not in err
