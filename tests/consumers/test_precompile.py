import subprocess
import sys

import pytest

SCRIPT = """
import gc, numba, sys
from idestream_consumers.precompile import precompile
from idestream_core.settings import Settings

precompile(Settings(("ide", "birch", "som", "consensus"), {"birch": {"n_clusters": 2}}))
for found in gc.get_objects():
    if type(found) is numba.core.registry.CPUDispatcher and found.stats.cache_path and not found.signatures:
        print(found.py_func.__name__)
print("compiled here:", "numba.np.linalg" in sys.modules)
"""


@pytest.mark.slow
def test_precompiling_loads_every_kernel_and_compiles_none_in_the_workers_process():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["compiled here: False"]
