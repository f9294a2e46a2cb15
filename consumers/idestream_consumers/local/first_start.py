"""Shares the compiling of a first run with a second process. Run as a module, it is that process."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO

import numpy as np
import pyarrow as pa

from idestream_core.jit.kernel_cache import before_compiling
from idestream_core.models.base import Inputs, Setup
from idestream_core.models.registry import model_class

_SETUP = Setup(("a", "b"))
# The other process's parts, by the start of their kernels' names. None needs another kernel's result.
_SEARCH = "idestream_core.models.clustering.search.find"
_MONITOR = "idestream_core.drift."
_MAP = "idestream_core.models.clustering.som."


def _search() -> None:
    from idestream_core.jit.kernels import random_state
    from idestream_core.jit.simd import WIDE
    from idestream_core.models.clustering.search import Search, find
    from idestream_core.models.clustering.search.points import Points
    from idestream_core.models.clustering.tuning import Tuning

    points = Points(np.zeros((1, WIDE), np.float32), np.zeros((1, WIDE), np.float32))
    find(Search(points, np.zeros(1, np.int64), 1, Tuning(), random_state(0)))


def _loop() -> None:
    from idestream_core.models.clustering.ide.mixture import Mixture
    from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
    from idestream_core.models.clustering.ide.window import Window

    model, no_records = IDEModel(IDEParameters(), _SETUP), np.empty((0, 2))
    model.begin(Mixture.empty(2, 0), Window.empty(1, no_records), 0, 0)
    model.step(Inputs(no_records, np.empty(0, np.int64)))


def _map() -> None:
    from idestream_core.models.clustering.som.model import SOMModel, SOMParameters

    x = np.random.default_rng(0).standard_normal((100, 2))
    SOMModel(SOMParameters(), _SETUP).step(Inputs(x, np.arange(len(x))))


def _drift_monitor() -> None:
    from idestream_consumers.precompile import eventful_records
    from idestream_core.drift.monitor import Monitor

    x = np.ascontiguousarray(eventful_records())
    Monitor(_SETUP, "").observe(x, np.arange(len(x)), np.zeros(len(x), np.int64), np.zeros(len(x), np.bool_))


SHARED: dict[str, Callable[[], None]] = {_SEARCH: _search, _MONITOR: _drift_monitor, _MAP: _map}


def _parts_for(models: Sequence[str]) -> list[str]:
    """About half of the work."""
    if pa.cpu_count() < 2 or model_class(models[0]).kind != "numbers":
        return []
    if set(models) == {"som"}:
        return [_MONITOR]
    return [_SEARCH, _MONITOR, _MAP] if "som" in models else [_SEARCH, _MONITOR]


@contextmanager
def compiling_beside(models: Sequence[str]) -> Iterator[None]:
    """The other process starts when a kernel is not in the cache, and names each part that it has put there.

    Before this one waits for the search, it compiles the loop. If the other fails, this one compiles all.
    """
    parts = _parts_for(models)

    @cache
    def other_process() -> IO[str]:
        command = [sys.executable, "-P", "-m", __name__, *parts]
        other = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        stack.callback(other.kill)
        assert other.stdout
        return other.stdout

    def wait_for(kernel: str) -> None:
        if parts:
            finished = other_process()
            while kernel.startswith(tuple(parts)):
                if parts[0] == _SEARCH:
                    _loop()
                finished.readline()
                del parts[0]

    with ExitStack() as stack, before_compiling(wait_for):
        yield


if __name__ == "__main__":
    for part in sys.argv[1:]:
        SHARED[part]()
        sys.stdout.write(f"{part}\n")
        sys.stdout.flush()
