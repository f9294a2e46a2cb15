import os
import subprocess
import sys

import pytest

from idestream_consumers.local.first_start import SHARED

FIRST_RUN = """
from numba.core.caching import FunctionCache
from idestream_consumers.local import first_start

compiled, save = set(), FunctionCache.save_overload

def noting(cache, *rest):
    compiled.add(cache._py_func.__module__)
    save(cache, *rest)

FunctionCache.save_overload = noting
first_start._parts_for = lambda models: [first_start._MAP]
with first_start.compiling_beside(["som"]):
    first_start._map()
print(len(compiled))
"""
SIGNATURES = """
from idestream_consumers.local.first_start import SHARED
from idestream_consumers.precompile import precompile
from idestream_core.settings import Settings
from numba.core.caching import FunctionCache

loaded, load = set(), FunctionCache._load_overload

def noting(cache, signature, context):
    loaded.add(f"{cache._py_func.__module__}.{cache._py_func.__name__} {signature}")
    return load(cache, signature, context)

FunctionCache._load_overload = noting
%s
print(*sorted(name for name in loaded if name.startswith(tuple(SHARED))), sep="\\n")
"""


def lines_of(script, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "2"} | variables
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment
    )
    return done.stdout.splitlines()


@pytest.mark.slow
def test_the_other_process_compiles_each_part_for_the_types_that_a_run_uses():
    shared = lines_of(SIGNATURES % "for part in SHARED.values(): part()")
    assert set(shared) <= set(lines_of(SIGNATURES % 'precompile(Settings(("ide", "som")))'))
    assert all(any(kernel.startswith(part) for kernel in shared) for part in SHARED)


@pytest.mark.slow
def test_a_first_run_waits_for_the_other_process_and_takes_its_kernels(tmp_path):
    """The map is the quickest to compile."""
    assert lines_of(FIRST_RUN, NUMBA_CACHE_DIR=str(tmp_path)) == ["0"]
