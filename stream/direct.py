"""Call a model's main loop without numba's dispatch, which costs several times as much as one record does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def direct(kernel: F) -> F:
    """Compile a kernel for the types of its first call, and trust every later call to pass the same.

    So the caller must fix each array's type and layout, as `Clusterer.assign` does. Only Python can call it.
    """
    compiled: Any = None if hasattr(kernel, "py_func") else kernel  # it has none under NUMBA_DISABLE_JIT

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = cast(Any, kernel).compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(F, call)
