import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.jit.gil import LONG_LOOP
from idestream_core.models.clustering.base import Assignments
from idestream_core.pipeline.second_core import LEAST_RECORDS, share_out
from tests.feeding import run
from tests.streams import generate, records

STREAM = records(generate("births", 9_000, dims=4, phase=3_000), labelled=False)


@pytest.fixture
def use_cores():
    before = pa.cpu_count()
    yield pa.set_cpu_count
    pa.set_cpu_count(before)


def of_three_devices(row, record):
    """One lacks a column until late, and now and then has no reading at all."""
    names = list(record)
    if row % 3 == 0:
        names = [] if row % 999 == 0 and row else names if row > 4_000 else names[1:]
    return {name: record[name] for name in names} | {"unit": "abc"[row % 3]}


@pytest.mark.parametrize(
    "settings",
    [{"models": ("ide", "birch", "som")}, {"by": "unit"}, {"by": "unit", "models": ("som", "ide")}],
    ids=str,
)
def test_two_cores_give_what_one_gives(use_cores, settings):
    stream = [of_three_devices(*each) for each in enumerate(STREAM)] if "by" in settings else STREAM
    results = []
    for cores in (1, 2):
        use_cores(cores)
        result = run(stream, [4_500], **settings)
        state = result.pipeline.checkpoint()
        results.append((result.outputs, result.events, result.rejects, result.missing, state))
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["ide", "som"])
@pytest.mark.parametrize("size", [1, 5_000])
def test_only_a_long_span_lets_another_thread_run(name, size):
    [model] = run(STREAM[:500], models=(name,)).pipeline.single()[1].clusterers
    x, rows, out = np.zeros((size, 4)), np.arange(size), Assignments.empty(size)
    go, done, interval = threading.Event(), threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(60)  # so that Python itself hands the GIL to nobody
    try:
        threading.Thread(target=lambda: go.wait() and done.set()).start()
        go.set()
        for _ in range(2_000):
            if not done.is_set():
                model.assign(x, rows, False, out)
        assert done.is_set() == (size >= LONG_LOOP)
    finally:
        sys.setswitchinterval(interval)


def test_long_jobs_run_side_by_side(use_cores):
    use_cores(2)
    both, met = threading.Barrier(2, timeout=10), []
    share_out([lambda: met.append(both.wait())] * 2, LEAST_RECORDS)
    assert sorted(met) == [0, 1]


@pytest.mark.parametrize(("cores", "size"), [(1, LEAST_RECORDS), (2, LEAST_RECORDS - 1)])
def test_short_jobs_and_one_core_start_no_thread(use_cores, cores, size):
    use_cores(cores)
    threads = []
    share_out([lambda: threads.extend(each.name for each in threading.enumerate())] * 2, size)
    assert {name.startswith("models") for name in threads} == {False}


def test_a_failure_in_the_other_thread_reaches_the_caller(use_cores):
    use_cores(2)
    both, caller = threading.Barrier(2, timeout=10), threading.current_thread()

    def job():
        both.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        share_out([job, job], LEAST_RECORDS)
