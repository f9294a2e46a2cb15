"""Run every clusterer once on a drifting stream, so that numba's cache holds all that a worker needs."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from producers.generated import generate

MODELS = "ide,birch,som,consensus"
RUNS = np.arange(6000).reshape(-1, 600)  # records sorted by cluster within these take the code for states

with tempfile.TemporaryDirectory() as folder:
    values = np.concatenate([generate(kind, 30_000, dims=3)[0] for kind in ("births", "returns", "jumps")])
    in_runs, labels, _ = generate("steady", 6000, dims=3, seed=1)
    values = np.concatenate([values, *(in_runs[part][labels[part].argsort()] for part in RUNS)])
    values[::97, 0] = np.nan
    source = Path(folder, "stream.csv")
    np.savetxt(source, values, delimiter=",", header="a,b,c", comments="")
    command = [sys.executable, "-m", "idestream", "run", source, "--model", MODELS]
    subprocess.run([*command, "--out", Path(folder, "assignments.csv")], check=True)
