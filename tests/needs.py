"""What a test needs from outside Python. Where it is missing the test is skipped, or fails under CI."""

import os
import shutil
from pathlib import Path

import pytest

DATA = os.environ.get("IDESTREAM_DATA")
quick = False  # set by --quick


def lacking(what, how):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: {how}")


def _skip_if_quick(what):
    if quick:
        pytest.skip(f"--quick leaves out what needs {what}")


def need(program, how):
    """The path of a system program."""
    _skip_if_quick(program)
    return shutil.which(program) or lacking(program, how)


def need_data(name, how="see docs/data.md"):
    """The path of a file or folder under IDESTREAM_DATA."""
    _skip_if_quick(name)
    if not DATA or not (Path(DATA) / name).exists():
        lacking(name, f"put it in a folder and set IDESTREAM_DATA to that folder ({how})")
    return Path(DATA) / name
