import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNEL = """
import numpy as np
from parts import part
from idestream_core.jit.kernels import kernel

@kernel
def whole(size):
    values = np.zeros(size)
    values[0] = part()
    return values[0]
"""
PART = "from idestream_core.jit.kernels import helper\n@helper\ndef part():\n    return {}\n"
SCRIPT = "import sys, whole; print(whole.whole(3), 'numba.np.linalg' in sys.modules)"


@pytest.mark.slow
def test_code_is_compiled_once_with_a_notice_and_again_when_a_helper_changes(tmp_path):
    def start():
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-B", "-c", SCRIPT]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )
        return (*done.stdout.split(), done.stderr.count("Compiling"))

    (tmp_path / "whole.py").write_text(KERNEL)
    (tmp_path / "parts.py").write_text(PART.format(1))
    assert start() == ("1.0", "True", 1)
    assert start() == ("1.0", "False", 0)
    (tmp_path / "parts.py").write_text(PART.format(2))
    assert start() == ("2.0", "True", 1)
