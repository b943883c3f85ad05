"""Compiles each distinct source once."""

from collections import OrderedDict
from weakref import WeakValueDictionary

from ..core.errors import ShaderError
from ..gl.context import Context
from ..gl.program import Program
from .source import Source

_KEPT_PROGRAMS = 256  # unused programs that stay compiled


class ProgramCache:
    """The programs of one context, by their final source."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._in_use: WeakValueDictionary[str, Program] = WeakValueDictionary()
        self._recent: OrderedDict[str, Program] = OrderedDict()
        self.compiled = 0

    def get(self, name: str, source: Source) -> Program:
        with self._context:
            program = self._in_use.get(source.text)
            if program is None:
                try:
                    program = self._in_use[source.text] = Program(self._context, source.text)
                except ShaderError as error:
                    raise source.locate(error, name) from None
                self.compiled += 1
            self._recent[source.text] = program
            self._recent.move_to_end(source.text)
            if len(self._recent) > _KEPT_PROGRAMS:
                self._recent.popitem(last=False)
            return program
