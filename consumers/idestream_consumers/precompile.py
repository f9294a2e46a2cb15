"""Fills numba's cache ahead of need. Run as a module, it compiles the named models, in that order."""

import subprocess
import sys

import numpy as np
import pyarrow as pa

from idestream_consumers.reporting.monitor import Monitor
from idestream_core.arrays import Floats
from idestream_core.data.batch import Batch
from idestream_core.data.columnar import from_numpy, from_texts
from idestream_core.jit.kernel_cache import before_compiling
from idestream_core.models.registry import model_class
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_core.transport.scanning.avro import scan_avro
from idestream_core.transport.scanning.json import scan_json
from idestream_core.transport.scanning.template import FEWEST

PHASE, RUN = 4_000, 200  # records; long enough for a drift to be noticed, and for a run to count as one


def eventful_records() -> Floats:
    """Clusters that are born, shift, split, join and die, and then states that come in runs."""
    rng, t = np.random.default_rng(0), np.arange(PHASE)
    turn, none = t % 2, np.zeros(PHASE)
    mixed = [none, 20 * turn, 20 * (t % 8 > 0), 20 * (t % 3), 8 * turn * np.sin(np.pi * t / PHASE), none]
    in_runs = [(60 + 40 * (t // RUN % states), 40 * (t // RUN % 2)) for states in (3, 5, 5, 7)]
    centres = np.hstack([*((centre, none) for centre in mixed), *in_runs]).T
    return rng.normal(centres)


def _run_models(settings: Settings) -> None:
    a, b = eventful_records().T.copy()
    linked = b + 0.3 * np.random.default_rng(1).normal(size=len(b))
    numbers = pa.table({"a": from_numpy(a), "b": from_numpy(b), "linked": from_numpy(linked)})
    with_category = numbers[:PHASE].append_column("kind", from_texts(["on", "off"] * (PHASE // 2)))
    for table in (numbers, with_category):
        pipeline = Pipeline(settings)
        Monitor("precompile").observe(pipeline, pipeline.process(Batch.of(table)))


def _run_scanners() -> None:
    offsets = np.arange(FEWEST)
    scan_json([b'{"a": "b"}'] * FEWEST, offsets)
    scan_avro({"type": "record", "fields": [{"name": "a", "type": "long"}]}, {}, 0, [b"\0"] * FEWEST, offsets)


class _NotCompiled(Exception):
    """A kernel is not in the cache."""


def _refuse(kernel: str) -> None:
    raise _NotCompiled(kernel)


def precompile(settings: Settings) -> None:
    """Load every kernel that a worker needs. Compiling never frees its memory, so a child does it."""
    if model_class(settings.models[0]).kind != "numbers":
        return
    plain = Settings(settings.models, settings.parameters)

    def run() -> None:
        _run_models(plain)
        _run_scanners()

    try:
        with before_compiling(_refuse):
            run()
    except _NotCompiled:
        subprocess.run([sys.executable, "-P", "-m", __name__, *settings.models], check=False)
        run()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        _run_models(Settings((name,)))
    _run_scanners()
    for name in sys.argv[1:]:
        if "n_clusters" in model_class(name).parameter_type.__struct_fields__:
            _run_models(Settings((name,), {name: {"n_clusters": 2}}))
