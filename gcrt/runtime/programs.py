"""Compiles each distinct source once."""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakValueDictionary

from ..core.errors import ShaderError, blame
from ..gl.context import Context
from ..gl.precompile import can_precompile, precompile
from ..gl.program import Program
from .kernel import GCKernel
from .source import Source

_KEPT_PROGRAMS = 256  # unused programs that stay compiled
_CACHED_SECONDS = 0.01  # a shader from the driver's cache takes about a tenth of this


class ProgramCache:
    """The programs of one context, by their final source."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._in_use: WeakValueDictionary[str, Program] = WeakValueDictionary()
        self._recent: OrderedDict[str, Program] = OrderedDict()
        self.compiled = 0

    def compile_all(self, kernels: Sequence[GCKernel], start_other_work: Callable[[], None] | None) -> None:
        """Compile the kernels' shaders, inside the context.

        Once a shader has missed the driver's cache, the rest are compiled side by side. `start_other_work` is called as
        soon as a busy thread can no longer upset the timing that finds the miss.
        """
        missing = self._missing_from_drivers_cache(kernels) if can_precompile(self._context) else []
        if start_other_work:
            start_other_work()
        if missing:
            precompile(self._context, missing)
        for kernel in kernels:
            self._program_of(kernel)

    def _missing_from_drivers_cache(self, kernels: Sequence[GCKernel]) -> list[str]:
        """Return the texts that are worth compiling side by side.

        The shortest come first, so that a miss is found soon and the driver's back end gets work soon. The list is
        empty where the driver has no cache, as in a read-only container, since each text would then be compiled twice.
        """
        kernels = sorted(kernels, key=lambda kernel: len(kernel.source.text))
        missed = next((kernel for kernel in kernels if not _is_quick(partial(self._program_of, kernel))), None)
        if missed is None:
            return []
        texts = [text for text in dict.fromkeys(kernel.source.text for kernel in kernels) if text not in self._in_use]
        is_worth_it = len(texts) > 2 and _is_quick(partial(precompile, self._context, [missed.source.text]))
        return texts if is_worth_it else []

    def _program_of(self, kernel: GCKernel) -> Program:
        with blame(kernel.label or kernel.shader):
            return self.get(kernel.shader, kernel.source)

    def get(self, name: str, source: Source) -> Program:
        with self._context:
            program = self._in_use.get(source.text)
            if program is None:
                try:
                    program = Program(self._context, source.text, checks_loops=not source.is_builtin)
                except ShaderError as error:
                    raise source.locate(error, name) from None
                self._in_use[source.text] = program
                self.compiled += 1
            self._recent[source.text] = program
            self._recent.move_to_end(source.text)
            if len(self._recent) > _KEPT_PROGRAMS:
                self._recent.popitem(last=False)
            return program


def _is_quick(compile: Callable[[], object]) -> bool:
    start = time.perf_counter()
    compile()
    return time.perf_counter() - start < _CACHED_SECONDS
