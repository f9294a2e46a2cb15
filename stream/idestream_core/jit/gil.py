"""Let other threads run during a long loop.

numba's `nogil` would do so at every call, and beside a busy thread each would wait 5 ms to go on.
"""

import math

from numba import config, types

from idestream_core.jit.kernels import inlined

LONG_LOOP = math.inf if config.BOUNDSCHECK else 256  # records; a failed check needs the GIL for its error

_save_thread = types.ExternalFunction("PyEval_SaveThread", types.intp())
_restore_thread = types.ExternalFunction("PyEval_RestoreThread", types.void(types.intp))


@inlined
def release_gil(records: int) -> int:
    """Only in a `hot_kernel`, which must pass the result to `acquire_gil` before it returns."""
    return _save_thread() if records >= LONG_LOOP else 0


@inlined
def acquire_gil(thread: int) -> None:
    if thread:
        _restore_thread(thread)
