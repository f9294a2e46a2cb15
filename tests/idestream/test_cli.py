import subprocess
import sys

import pytest

from idestream.cli import COMMANDS
from tests.streams import generate, write_csv


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(cli, command):
    code, out, _ = cli(command, "--help")
    assert code == 0
    assert f"idestream {command}" in out.partition("Example")[2]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "idestream", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in imports.splitlines()}


def test_help_imports_no_heavy_library():
    packages = imported("--help")
    assert "click" in packages
    assert not packages & {"numpy", "pyarrow", "numba", "kafka", "river", "prometheus_client"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("da", "datasets"), ("run --rel", "--relabel"), ("run --model bi", "birch"), ("run kd", "kdd99")],
)
def test_the_shell_completes(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_IDESTREAM_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"idestream {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli().out.split() == [f"plain,{offered}"]


def test_datasets_lists_each_with_its_credit(cli):
    out = cli("datasets").out
    assert all(word in out for word in ("kdd99", "covertype", "power", "weather-prediction", "Blackard"))


@pytest.fixture
def configured(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "in.csv", generate("steady", 50, dims=2))

    def run(config, *arguments):
        (tmp_path / "c.toml").write_text(config)
        return cli("run", "in.csv", "--config", "c.toml", *arguments)

    return run


def test_the_command_line_beats_the_environment_which_beats_the_file(configured, monkeypatch):
    def records(*given):
        return configured(*given).out.count("\n") - 1

    assert records("limit = 3\ntopic = 'for another command'") == 3
    assert records("limit = 3\n[run]\nlimit = 4\n[produce]\nlimit = 9") == 4
    monkeypatch.setenv("IDESTREAM_LIMIT", "5")
    assert records("limit = 3") == 5
    assert records("limit = 3", "--limit", 6) == 6


def test_lists_flags_and_parameters_come_from_the_file(configured):
    config = (
        "model = ['ide', 'birch']\nkeep = ['f0', 'f1']\nloop = true\nlimit = 60\n[set.birch]\nmax_leaves = "
    )
    header, *lines = configured(config + "200").out.splitlines()
    assert header.endswith("f0,f1,reason")
    assert len(lines) == 120
    assert "max_leaves" in configured(config + "-1").err


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("limt = 3", "no option 'limt'"),
        ("[run]\ntopic = 't'", "no option 'topic'"),
        ("limit = ", "not valid TOML"),
        ("limit = 2.5", "--limit"),
    ],
)
def test_a_mistake_in_the_file_is_named(configured, config, message):
    code, _, err = configured(config)
    assert code != 0
    assert message in err


@pytest.mark.slow
def test_a_run_imports_neither_pandas_nor_the_compiler(cli, tmp_path):
    write_csv(tmp_path / "in.csv", generate("steady", 200, dims=2))
    steps = [("in.csv", "a.parquet"), ("a.parquet", "b.jsonl"), ("b.jsonl", "c.csv")]
    for source, out in steps:
        arguments = ["run", tmp_path / source, "--out", tmp_path / out]
        cli(*arguments)  # compiles, if need be
        assert not imported(*arguments) & {"pandas", "scipy.linalg", "river", "sklearn"}
