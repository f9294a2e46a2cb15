"""numba's disk cache, mended for a command that is started often and upgraded in place."""

from __future__ import annotations

import functools
import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)
_before_compiling: ContextVar[Callable[[str], None] | None] = ContextVar("before_compiling", default=None)
_RECIPES = [str(Path(__file__).with_name(name)) for name in ("kernels.py", "compiling.py")]  # of every kernel


@contextmanager
def before_compiling(notify: Callable[[str], None]) -> Iterator[None]:
    """`notify` gets the full name of each kernel that is not in the cache. It may see that it gets there."""
    before = _before_compiling.set(notify)
    try:
        yield
    finally:
        _before_compiling.reset(before)


def cached(kernel: Any) -> Any:
    """numba keeps the code beside the source, or else in the user's cache folder."""
    kernel.get_call_template = _refuse_call
    try:
        kernel._cache = _KernelCache(kernel.py_func)
    except RuntimeError:
        _tell("No folder can hold compiled code, so every start compiles it anew: set NUMBA_CACHE_DIR.")
    return kernel


def _refuse_call(*_: Any) -> None:
    raise TypeError("only Python may call a kernel: make this one a routine or a helper")


class _MachineCodeOnly(CompileResultCacheImpl):  # type: ignore[misc]
    """No kernel is linked into another, so it is saved without its bitcode, which is slow to read."""

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        (name, kind, (machine_code, _)), *rest, environments = super().reduce(compiled)
        entry = llvm.parse_assembly(
            f'define void @"{compiled.fndesc.llvm_cpython_wrapper_name}"() {{ret void}}'
        )
        needed = tuple(one for one in environments if one.consts)  # each of the others costs an import
        return (name, kind, (machine_code, entry.as_bitcode())), *rest, needed


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _MachineCodeOnly

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and scipy, which is most of a short run's time.
        rtsys.initialize(context)
        found = self._load_overload(signature, context)
        if found is None and (notify := _before_compiling.get()):
            notify(f"{self._py_func.__module__}.{self._py_func.__name__}")
            found = self._load_overload(signature, context)
        if found is None:
            _tell("Compiling for this machine. It takes up to half a minute for a model, on first use only.")
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next start some time
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # numba watches a kernel's own file only, and would run stale code after a helper changed.
        sources = [*map(_source_hash, _RECIPES), *_ingredients(self._py_func, set())]
        digest = hashlib.sha256(b"".join(sources)).hexdigest()
        return (*super()._index_key(signature, codegen), digest)


def _ingredients(function: FunctionType, seen: set[FunctionType]) -> Iterator[bytes]:
    """The source of a function and of all that it calls, and the constants that they use."""
    seen.add(function)
    yield _source_hash(function.__code__.co_filename)
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    modules = [vars(value) for value in values if isinstance(value, ModuleType)]
    for value in [*values, *(module.get(name) for module in modules for name in names)]:
        called = getattr(value, "py_func", None)
        if isinstance(value, int | float):
            yield repr(value).encode()
        elif isinstance(called, FunctionType) and called not in seen:
            yield from _ingredients(called, seen)


@functools.cache
def _source_hash(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


@functools.cache
def _tell(message: str) -> None:
    """Each message once."""
    log.warning(message)
