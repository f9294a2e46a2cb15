import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from tests import needs

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip tests that need a program or a data set.")


def pytest_configure(config):
    needs.quick = config.getoption("--quick")
    for name in list(os.environ):  # a developer's own settings must not reach the commands under test
        if name.startswith("IDESTREAM_") and name != "IDESTREAM_DATA":
            del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, one process has the broker, and a file's tests share their fixtures."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("kafka" if item.get_closest_marker("kafka") else item.path.stem)
        )


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run `idestream` in this process: `cli("run", path)` gives its exit code, stdout and stderr."""
    from idestream.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["idestream", *map(str, arguments)])
        capfd.readouterr()
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        return Finished(code, *capfd.readouterr())

    return run
