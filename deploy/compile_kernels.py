"""Run every clusterer once on a drifting stream, so that numba's cache holds all that a worker needs."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from producers.generated import generate

MODELS = "ide,birch,som,consensus"
# Records sorted by cluster within these blocks take the code for streams that come in runs.
RUNS = np.arange(30_000).reshape(-1, 600)

with tempfile.TemporaryDirectory() as folder:
    x, labels, _ = generate("jumps", RUNS.size, dims=3, seed=1)
    in_runs = [x[part][labels[part].argsort()] for part in RUNS]
    mixed = [generate(kind, 30_000, dims=3).x for kind in ("births", "returns", "jumps")]
    values = np.concatenate([*in_runs, *mixed])
    values[::97, 0] = np.nan
    source = Path(folder, "stream.csv")
    np.savetxt(source, values, delimiter=",", header="a,b,c", comments="")
    command = [sys.executable, "-m", "idestream", "run", source, "--model", MODELS]
    subprocess.run([*command, "--out", Path(folder, "assignments.csv")], check=True)
