"""Shares independent jobs with a second thread. More would only queue for the GIL between kernels."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Lock

import pyarrow as pa

LEAST_RECORDS = 512  # of a job; fewer spend most of their time in Python, which one thread runs at a time

Job = Callable[[], object]
_second_core = Lock()


def share_out(jobs: Iterable[Job], records: float) -> None:
    """Do all the jobs, of about so many records each, in any order."""
    waiting = deque(jobs)
    is_worth_it = records >= LEAST_RECORDS and len(waiting) > 1 and pa.cpu_count() > 1
    if not (is_worth_it and _second_core.acquire(blocking=False)):
        _work_off(waiting)
        return
    try:
        with ThreadPoolExecutor(1, "models") as thread:
            other = thread.submit(copy_context().run, _work_off, waiting)
            _work_off(waiting)
            other.result()
    finally:
        _second_core.release()


def _work_off(waiting: deque[Job]) -> None:
    try:
        while True:
            try:
                job = waiting.popleft()
            except IndexError:
                return
            job()
    finally:
        waiting.clear()  # after a failure, the other thread stops too
