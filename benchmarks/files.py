"""`idestream run` from file to file, as a whole process, beside the script that a user would write."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.frame import Table, ratio
from idestream_producers.generated import generate
from idestream_producers.sources import open_source

IDESTREAM = [sys.executable, "-m", "idestream"]
PEER = [sys.executable, str(Path(__file__).with_name("_pandas_script.py"))]
ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode


class Seconds(NamedTuple):
    cpu: float
    wall: float


def process_seconds(command, repeats):
    """The least CPU time and the least wall time of several runs, the start of Python included."""
    times = []
    for _ in range(repeats):
        before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
        subprocess.run(command, check=True, capture_output=True, cwd=ROOT, env=ENVIRONMENT)
        times.append(
            (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, time.monotonic() - began)
        )
    return Seconds(*map(min, zip(*times, strict=True)))


def data_set(name):
    tables = [batch.table for batch in open_source(name).batches()]
    table = pa.concat_tables(tables, promote_options="permissive")
    return table.to_pandas().drop(columns="time", errors="ignore")


def generated(size, dims):
    return pd.DataFrame(generate("births", size, dims, seed=11, phase=50_000).x.round(4)).add_prefix("x")


def export(size):
    """As a plant's logger writes it: with times, names and order numbers, and a gap in one cell of 100."""
    random = np.random.default_rng(11)
    frame = generated(size, 8)
    frame = frame.mask(random.random(frame.shape) < 0.01)
    frame.insert(0, "timestamp", pd.date_range("2025-01-01", periods=size, freq="s").astype(str))
    frame["site"] = random.choice(["Hall A", "Hall B", "Roof"], size)
    frame["order"] = [f"A-{number}" for number in random.integers(1_000_000, size=size)]
    return frame


def inputs():
    """What the records are, and the format that is both read and written."""
    yield "generated", generated(1_000, 10), "csv"
    kdd = data_set("kdd99")
    yield "KDD'99", kdd, "csv"
    yield "covertype", data_set("covertype"), "csv"
    yield "power", data_set("power"), "csv"
    yield "generated", generated(2_000_000, 2), "csv"
    yield "generated", generated(50_000, 256), "csv"
    yield "generated, with text and gaps", export(500_000), "csv"
    yield "generated", generated(300_000, 10), "jsonl"
    yield "KDD'99", kdd, "parquet"


def save(frame, path):
    if path.suffix == ".csv":
        from pyarrow.csv import WriteOptions, write_csv

        write_csv(pa.table(frame), path, WriteOptions(quoting_style="none"))
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_parquet(path)


def tables():
    rows = []
    with TemporaryDirectory() as folder:
        for name, frame, suffix in inputs():
            source, out = Path(folder, f"in.{suffix}"), Path(folder, f"out.{suffix}")
            save(frame, source)
            run = [*IDESTREAM, "run", source, "--out", out]
            # Twice each, since our first run on new data may compile.
            ours, theirs = process_seconds(run, 2).cpu, process_seconds([*PEER, source, out], 2).cpu
            features = frame.drop(columns="label", errors="ignore").select_dtypes("number").shape[1]
            seconds = [f"{ours:.2f}", f"{theirs:.2f}"]
            rows.append([name, len(frame), features, suffix, *seconds, ratio(1 / ours, 1 / theirs)])
    header = ["Data", "Records", "Features", "Format", "`idestream run`, s", "pandas script, s", "Ratio"]
    yield Table("run-speed", header, rows)
