"""Call a model's main loop without numba's dispatch, which costs several times as much as one record does."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def direct(kernel: F) -> F:
    """Compile a kernel for the types of its first call, and trust every later call to pass the same.

    So the caller must fix each array's type and layout, as `Clusterer.assign` does. Only Python can call it.
    """

    def first_call(*arguments: Any) -> Any:
        compiled = cast(Any, kernel).compile(tuple(map(numba.typeof, arguments)))
        call.__setstate__((compiled, (), {}, None))
        return compiled(*arguments)

    call: Any = partial(first_call)  # unlike a function, it can pass its calls on without running any Python
    return cast(F, call)
