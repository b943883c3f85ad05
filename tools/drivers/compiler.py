"""What a Mesa driver's compiler says of each shader. Runs in a process that has that driver."""

import re
import signal
import time
from contextlib import suppress
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_int, c_uint, c_void_p
from typing import NamedTuple

import gcrt
from gcrt.gl.buffer import Buffer
from gcrt.gl.program import Program
from gcrt.runtime.kernel import GCKernel

HANG_SECONDS = 60

_DEBUG_OUTPUT, _SYNCHRONOUS, _DONT_CARE = 0x92E0, 0x8242, 0x1100
_Callback = CFUNCTYPE(None, c_uint, c_uint, c_uint, c_uint, c_int, c_char_p, c_void_p)

# v3d, Panfrost, freedreno, Intel and AMD each word these in their own way.
_OF_COMPUTE = re.compile(r"COMPUTE shader: \d+ inst|^CL shader: |^CS SIMD\d+ shader: |^Shader Stats: .*\(CS")
_SPILLS = re.compile(r"(\d+):\d+ spills|(\d+) stp|Scratch: (\d+)|Spilled VGPRs: (\d+)")
_CYCLES = re.compile(r"([\d.]+) (?:cycles|inst-and-stalls)")
_WIDTH = re.compile(r"SIMD(\d+)")  # Intel counts cycles for that many invocations, which varies by shader


class Statistics(NamedTuple):
    """What the compiler made of one shader."""

    failed: bool
    spills: bool
    cycles: float | None  # of one pass through the code, so a loop counts once
    seconds: float  # of CPU time
    report: str


class Compiler:
    """The driver's compiler, whose statistics arrive as GL debug messages."""

    def __init__(self) -> None:
        self.context = gcrt.GCScheduler.get().context
        self._messages: list[str] = []
        self._known: dict[str, Statistics] = {}
        self._callback = _Callback(lambda *arguments: self._messages.append(arguments[5].decode()))
        address_of = CDLL("libEGL.so.1").eglGetProcAddress
        address_of.restype = c_void_p
        enable = CFUNCTYPE(None, c_uint)(address_of(b"glEnable"))
        listen = CFUNCTYPE(None, _Callback, c_void_p)(address_of(b"glDebugMessageCallback"))
        select = CFUNCTYPE(None, c_uint, c_uint, c_uint, c_int, c_void_p, c_uint)(address_of(b"glDebugMessageControl"))
        with self.context:
            enable(_DEBUG_OUTPUT)
            enable(_SYNCHRONOUS)
            listen(self._callback, None)
            select(_DONT_CARE, _DONT_CARE, _DONT_CARE, 0, None, True)
            self._buffer = Buffer(self.context, 256)
            for slot in range(self.context.device.limits.bindings):
                self._buffer.binder(slot, 0, 256)()

    def statistics(self, kernel: GCKernel) -> Statistics:
        text = kernel.source.text
        if text not in self._known:
            self._known[text] = self.compile(kernel)
        return self._known[text]

    def compile(self, kernel: GCKernel) -> Statistics:
        """Compile the kernel afresh. If the compiler hangs, an alarm ends the process."""
        signal.alarm(HANG_SECONDS)
        statistics = self._compile(kernel.source.text)
        signal.alarm(0)
        return statistics

    def _compile(self, text: str) -> Statistics:
        self._messages.clear()
        start = time.process_time()
        with self.context, suppress(gcrt.DeviceError):  # nothing is executed, which gcrt notices
            self.context.receipts.bind()
            Program(self.context, text).launcher((1, 1, 1))()  # v3d and freedreno compile only now
            self.context.wait()
        seconds = time.process_time() - start

        reports = [message for message in self._messages if _OF_COMPUTE.search(message)]
        if not reports:
            return Statistics(True, False, None, seconds, " ".join(self._messages))
        report = reports[-1].strip()  # Intel runs the widest variant, which it compiles last
        spills = any(int(max(counts)) for counts in _SPILLS.findall(report))
        cycles, width = _CYCLES.search(report), _WIDTH.search(report)
        per_invocation = cycles and float(cycles[1]) / (int(width[1]) if width else 1)
        return Statistics(False, spills, per_invocation, seconds, report)
