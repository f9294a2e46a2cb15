"""Collect garbage between a worker's turns."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

COLLECTION_SHARE = 0.02  # of the time, at most, goes to full collections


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
