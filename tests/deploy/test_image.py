"""The steps of the Dockerfile, outside Docker."""

import os
import subprocess
import sys

import pytest

from tests.deploy.test_files import ROOT
from tests.needs import need_data


@pytest.mark.soak
def test_after_the_builds_compilation_a_run_compiles_nothing(tmp_path):
    need_data("household_power_consumption.zip")
    cache = tmp_path / "kernels"

    def compiled_after(*arguments):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, *arguments], env=variables, stdout=subprocess.DEVNULL, check=True)
        return set(cache.rglob("*.nbc"))

    built = compiled_after(ROOT / "deploy/compile_kernels.py")
    assert built
    run = ["-m", "idestream", "run", "power", "--limit", "200000", "--model", "ide,birch,som,consensus"]
    assert compiled_after(*run) == built
