"""numba's compiler and disk cache, mended for a command that is started often and upgraded in place."""

from __future__ import annotations

import functools
import gc
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

log = logging.getLogger(__name__)
_loading_only = ContextVar("loading_only", default=False)
_RECIPES = __file__, str(Path(__file__).with_name("kernels.py"))  # these say how every kernel is compiled


class NotCompiled(Exception):
    """A kernel is not in the cache."""


@contextmanager
def loading_only() -> Iterator[None]:
    """Raise `NotCompiled` where a kernel would be compiled for the cache."""
    before = _loading_only.set(True)
    try:
        yield
    finally:
        _loading_only.reset(before)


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


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function's code. That of a kernel is optimised once, together with all that it calls."""

    is_kernel = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        self._linking_libraries += library._linking_libraries if isinstance(library, _Library) else []

    def finalize(self) -> None:
        if self.is_kernel:
            super().finalize()
        self._finalized = True

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class OnePassCompiler(Compiler):  # type: ignore[misc]
    """numba would optimise each function, and make machine code of it, again in each of its callers."""

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _Library(target.codegen(), "idestream")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)
        library.is_kernel = not self.state.flags.no_cpython_wrapper
        if not library.is_kernel:
            self.state.targetctx.get_executable = lambda *_: [].copy  # any new built-in: it is only a key

    def compile_extra(self, function: FunctionType) -> Any:
        """Collecting garbage meanwhile would take a tenth of the time, and find little."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def by_plain_types(helper: Any) -> Any:
    """Or numba would compile a helper once more for each constant that it is given."""
    template = helper.get_call_template
    helper.get_call_template = lambda types, named: template(tuple(map(unliteral, types)), named)
    return helper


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
        if found is None:
            if _loading_only.get():
                raise NotCompiled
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
