import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """A developer's own settings must not reach the commands under test."""
    for name in list(os.environ):
        if name.startswith("IDESTREAM_") and name != "IDESTREAM_DATA":
            del os.environ[name]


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
