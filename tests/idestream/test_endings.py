"""How a run ends when the world interferes. These need a process of their own."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.streams import generate, write_csv

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def start(tmp_path, cli):
    write_csv(tmp_path / "in.csv", generate("steady", 5000, dims=3))
    cli("run", tmp_path / "in.csv")  # compiled code is on disk before any limit on files applies
    (tmp_path / "old.csv").write_text("earlier")
    started = []

    def start(arguments, **more):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "idestream", "run", *arguments.split()]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes | more))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def last_words(process):
    process.wait(60)
    err = process.stderr.read()
    assert process.returncode > 0
    assert "Traceback" not in err
    assert "Exception" not in err
    return err.splitlines()[-1]


def wait_for_columns(process):
    assert any("f0" in line for line in process.stderr)


@pytest.mark.parametrize(
    ("arguments", "stream", "mode"), [("- --out in.csv", "stdin", "r"), ("in.csv", "stdout", "a")]
)
def test_a_redirection_cannot_overwrite_the_input(start, tmp_path, arguments, stream, mode):
    with (tmp_path / "in.csv").open(mode) as file:
        assert "would overwrite an input" in last_words(start(arguments, **{stream: file}))


def test_a_closed_pipe(start):
    process = start("in.csv --loop")
    process.stdout.readline()
    process.stdout.close()
    assert "closed the pipe" in last_words(process)


@pytest.mark.parametrize("name", ["old.csv", "new.parquet"])
def test_a_full_disk_leaves_the_earlier_result(start, tmp_path, name):
    def allow_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    process = start(f"in.csv --out {name} --events e.jsonl", preexec_fn=allow_small_files)
    assert last_words(process) == f"Error: {name}: File too large"
    assert (tmp_path / "old.csv").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "old.csv"}


def test_ctrl_c_in_a_file_leaves_the_earlier_result(start, tmp_path):
    process = start("in.csv --rate 200 --out old.csv")
    wait_for_columns(process)
    process.send_signal(signal.SIGINT)
    assert last_words(process) == "Error: interrupted"
    assert (tmp_path / "old.csv").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "old.csv"}


def test_stopping_an_endless_run_keeps_its_results_beside_earlier_ones(start, tmp_path):
    process = start("in.csv --loop --rate 2000 --out a.parquet --events old.csv --save m.state")
    wait_for_columns(process)
    process.send_signal(signal.SIGTERM)
    words = last_words(process)
    assert f"after {pq.read_table(tmp_path / 'a.parquet').num_rows:,} records" in words
    assert "old.partial.csv" in words
    assert (tmp_path / "old.csv").read_text() == "earlier"
    assert (tmp_path / "m.state").stat().st_size > 0


def test_an_open_pipe_is_answered_record_by_record_until_ctrl_c(start):
    process = start("-")
    print("a,b\n1.5,2.5", file=process.stdin, flush=True)
    assert process.stdout.readline().startswith("row,")
    assert process.stdout.readline().startswith("0,ide,")
    print("1.5,3.5", file=process.stdin, flush=True)
    assert process.stdout.readline().startswith("1,ide,")
    process.send_signal(signal.SIGINT)
    assert last_words(process) == "Error: interrupted after 2 records"
