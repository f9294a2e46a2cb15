"""What a second core saves: in a first run, which compiles, and with several models or devices."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.files import IDESTREAM, data_set, generated, process_seconds, save
from benchmarks.frame import Table, ratio
from idestream_consumers.precompile import eventful_records

ONE_CORE = False


def run(source, *options, cores, cache=None):
    settings = [f"OMP_NUM_THREADS={cores}", *([f"NUMBA_CACHE_DIR={cache}"] if cache else [])]
    return ["env", *settings, *IDESTREAM, "run", source, "--out", source.with_name("out.csv"), *options]


def start_up(folder):
    """A first run has nothing compiled yet, and a stream that needs every kernel."""
    save(pd.DataFrame(eventful_records(), columns=["a", "b"]), eventful := Path(folder, "eventful.csv"))
    save(generated(1_000, 10), short := Path(folder, "short.csv"))
    times = {
        "`idestream --help`": process_seconds([*IDESTREAM, "--help"], 5),
        "`idestream run` on 1,000 records": process_seconds(run(short, cores=2), 4),
    }
    for models in ("ide", "ide,birch,som"):
        first = run(eventful, "--model", models, cores=2, cache=Path(folder, models))
        times[f"The first run of `--model {models}`, which compiles"] = process_seconds(first, 1)
    rows = [[name, f"{wall:.2f}", f"{cpu:.2f}"] for name, (cpu, wall) in times.items()]
    return Table("start-up", ["Command", "Seconds on two cores", "CPU seconds"], rows)


def cases():
    covertype, steps = data_set("covertype"), generated(2_000_000, 10)
    yield "covertype", covertype, ["--model", "ide,birch"]
    yield "covertype", covertype, ["--model", "ide,birch,som"]
    for devices in (4, 100):
        frame = steps.assign(device=np.arange(len(steps)) % devices)
        yield f"generated, {devices} devices", frame, ["--by", "device"]


def second_core(folder):
    rows, source = [], Path(folder, "in.csv")
    for name, frame, options in cases():
        save(frame, source)
        one, two = (process_seconds(run(source, *options, cores=cores), 2).wall for cores in (1, 2))
        rows.append([name, f"`{' '.join(options)}`", f"{one:.2f}", f"{two:.2f}", ratio(1 / two, 1 / one)])
    return Table("second-core", ["Data", "Options", "`OMP_NUM_THREADS=1`, s", "Two cores, s", "Ratio"], rows)


def tables():
    with TemporaryDirectory() as folder:
        yield start_up(folder)
        yield second_core(folder)
