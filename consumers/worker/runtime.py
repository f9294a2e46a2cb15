"""Set the process up for a long run: kernels loaded, and garbage collected between turns."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from stream.batch import Batch
from stream.columnar import from_numpy
from stream.pipeline import Pipeline
from stream.registry import model_class
from stream.settings import Settings

REHEARSAL_RECORDS = 400  # enough for a first search
COLLECTION_SHARE = 0.02  # of the time, at most, goes to full collections


def rehearse(settings: Settings) -> None:
    """Load or compile the kernels now, when no partition and no other worker has to wait for it."""
    if model_class(settings.models[0]).kind == "numbers":
        x = (
            np.random.default_rng(0).normal(size=(2, REHEARSAL_RECORDS))
            + np.arange(REHEARSAL_RECORDS) % 2 * 10
        )
        table = pa.table({"a": from_numpy(x[0]), "b": from_numpy(x[1])})
        Pipeline(Settings(settings.models, settings.parameters)).process(Batch.of(table))


@contextmanager
def paced_collector() -> Iterator[Callable[[], None]]:
    """Gives the function that collects, in place of Python's own trigger.

    That trigger counts objects. It keeps rescanning the many small JSON messages of a turn, and seldom
    fires for Arrow frames, whose megabytes the client leaves in reference cycles.
    """
    due = 0.0

    def collect() -> None:
        nonlocal due
        if time.monotonic() < due:
            gc.collect(0)
            return
        started = time.thread_time()
        gc.collect()
        due = time.monotonic() + (time.thread_time() - started) / COLLECTION_SHARE

    gc.freeze()  # what is loaded by now stays, and need not be scanned
    gc.disable()
    try:
        yield collect
    finally:
        gc.enable()
        gc.unfreeze()
