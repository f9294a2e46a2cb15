"""How hot loops are compiled: cached on disk, with no threads of their own, with IEEE arithmetic."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from idestream_core.jit.compiling import OnePassCompiler, by_plain_types
from idestream_core.jit.kernel_cache import cached

F = TypeVar("F", bound=Callable[..., Any])
RandomState = NDArray[np.uint64]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": OnePassCompiler}


def kernel(function: F, nogil: bool = True, **options: Any) -> F:
    """Compile a function that Python calls. It may be a `routine`, which Python could not call otherwise."""
    jit = numba.njit(nogil=nogil, **_OPTIONS, **options)
    return cast(F, cached(jit(getattr(function, "py_func", function))))


def hot_kernel(function: F) -> F:
    """Compile a function that Python calls and that does not allocate, so it counts no references."""
    return kernel(function, nogil=False, _nrt=False)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only compiled code calls."""
    jit = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)
    return cast(F, by_plain_types(jit(function)))


def helper(function: F, inline: bool = False) -> F:
    """A routine that neither allocates nor returns an array.

    Sums may be reordered so that they vectorise; the order is fixed once compiled.
    """
    return routine(function, _nrt=False, fastmath={"reassoc", "contract"}, forceinline=inline)


def inlined(function: F) -> F:
    """A helper so short that passing it a tuple of arrays would cost more than its work."""
    return helper(function, inline=True)


def random_state(seed: int) -> RandomState:
    """One word that `uniform` advances, so that it is saved like any other array."""
    return np.array([seed % 2**64], dtype=np.uint64)


@helper
def uniform(state: RandomState) -> float:
    """A number in [0, 1), by Steele, Lea and Flood's SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
