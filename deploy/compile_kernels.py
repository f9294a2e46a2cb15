"""Run every clusterer once on an eventful stream, so that numba's cache holds all that a run needs."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from idestream_consumers.precompile import eventful_records

with tempfile.TemporaryDirectory() as folder:
    source = Path(folder, "stream.csv")
    np.savetxt(source, eventful_records(), delimiter=",", header="a,b", comments="")
    command = [sys.executable, "-m", "idestream", "run", source, "--model", "ide,birch,som,consensus"]
    subprocess.run([*command, "--out", Path(folder, "assignments.csv")], check=True)
