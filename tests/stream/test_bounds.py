"""`make test-bounds` proves nothing unless numba's checks reach into the code that our decorators make."""

import numba
import numpy as np
import pytest

from idestream_core.jit.kernels import helper, hot_kernel


@helper
def _at(values, index):
    return values[index]


@hot_kernel
def _last(values, count):
    return _at(values, count - 1)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="for `make test-bounds`")
def test_a_helper_that_reads_past_an_array_raises():
    values = np.arange(8.0)[:4]
    assert _last(values, 4) == 3
    with pytest.raises(IndexError):
        _last(values, 5)
