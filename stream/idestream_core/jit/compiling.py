"""numba's compiler, made to do each piece of work once, so that a first start is short."""

from __future__ import annotations

import gc
from types import FunctionType
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types.misc import unliteral


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function's code. That of a kernel is optimised once, together with all that it calls."""

    is_kernel = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        if isinstance(library, _Library):  # which has not linked its own
            self._linking_libraries += dict.fromkeys(library._linking_libraries)

    def finalize(self) -> None:
        if self.is_kernel:
            super().finalize()
        self._finalized = True

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"  # so that it need not be passed what it does not use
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
