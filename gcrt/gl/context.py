"""A GL context that any thread may enter, and the owner of every GL object."""

import os
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ..core.errors import DeviceError
from .api import RENDERER, VENDOR, VERSION, Api
from .buffer_textures import BufferTextures, max_texels
from .clock import Clock
from .families import Family, family_of, is_nvidias_driver
from .fork import claim_driver
from .jobs import Jobs
from .limits import Device, profile_limits
from .native import DmabufImage, NativeContext, Undo
from .neighbours import shield_later_imports
from .quirks import quirks_of
from .receipts import WAS_RESET, Receipts

if TYPE_CHECKING:
    import moderngl

STAGING_BYTES = 1 << 22
WINDOW_BYTES = 1 << 21

_ERRORS = {
    0x500: "the driver rejected a call (GL_INVALID_ENUM)",
    0x501: "the driver rejected a call (GL_INVALID_VALUE)",
    0x502: "the driver rejected a call (GL_INVALID_OPERATION)",
    0x505: "the device is out of memory; close other models, or use a smaller input or precision='f16'",
    0x507: WAS_RESET,
}
_CONTEXT_LOST = 0x507
_ALL_BARRIERS = 0xFFFFFFFF
_NVIDIA_MULTIPROCESSORS = 0x933B
# Nanoseconds. On NVIDIA a fence keeps a core busy but answers at once, where glFinish returns up to 0.2 ms late.
_SHORT_WAIT = 5_000_000


class _Thread(threading.local):
    """One thread's current context, and the calls that undo its entries into contexts."""

    def __init__(self) -> None:
        self.context: Context | None = None  # the one that is current
        self.undo: Undo = []  # each entry adds None, and then the calls that undo it


_thread = _Thread()
_P = ParamSpec("_P")
_T = TypeVar("_T")


def owning(call: "partial[_T]", owner: object) -> "partial[_T]":
    """Return `call`, which now keeps `owner` alive at no cost per call. ModernGL's methods keep only a GL name."""
    call.owner = owner  # type: ignore[attr-defined]
    return call


def _undo_down_to(depth: int) -> None:
    """Make the thread's undo calls, last first, until `depth` are left.

    Each is made exactly once, wherever Ctrl-C strikes: it runs no Python code, so it is never cut short.
    """
    undo = _thread.undo
    while len(undo) > depth:
        call = undo[-1]
        try:
            if call is not None:
                call()
        finally:
            del undo[-1]


def leaves_contexts(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorate a function that has `with context:` in it, and that users' code can call.

    Ctrl-C can strike `Context.__exit__` itself, even before its first line, which would lock other threads out. The
    decorator then finishes leaving the context.
    """

    @wraps(function)
    def guarded(*arguments: _P.args, **named: _P.kwargs) -> _T:
        depth = len(_thread.undo)
        try:
            return function(*arguments, **named)
        except BaseException:
            _undo_down_to(depth)
            raise

    return guarded


def _describe(api: Api, es: bool, forced: Family | None) -> Device:
    name = api.string(RENDERER)
    vendor = api.string(VENDOR)
    family = family_of(name, vendor)
    counted = api.integer(_NVIDIA_MULTIPROCESSORS) if is_nvidias_driver(vendor) else 0  # 0 where it does not tell
    cores = counted or family.cores
    extensions = api.extensions()
    shuffles = family.regular_subgroups and "GL_KHR_shader_subgroup" in extensions
    subgroup_size = api.subgroup_size() if shuffles else 1
    limits = replace(api.limits(), texels=max_texels(api, es, extensions), subgroup_size=subgroup_size)
    device = Device(name, api.string(VERSION), limits, family, cores, family.is_software, extensions)
    return device.of_family(forced) if forced and forced is not family else device


def _wrap(native: NativeContext) -> "moderngl.Context":
    """Return a ModernGL context, without letting it become the process's default, which is the host program's."""
    import moderngl

    store: Any = moderngl._store  # type: ignore[attr-defined]
    hosts = store.default_context
    try:
        return moderngl.create_context(require=310, standalone=True, context=native)  # type: ignore[arg-type]
    finally:
        store.default_context = hosts


class Context:
    """A GL context with its device, and the owner of its buffers, programs and textures.

    GL calls are legal only inside `with context:`, which locks other threads out, and on leaving restores the host
    program's context. Nothing stays current in between, as a context that is bound to one thread cannot be taken over
    by another.
    """

    def __init__(
        self, native: NativeContext, kind: str, profile: str | None = None, family: Family | None = None
    ) -> None:
        self.kind = kind
        self.profile = profile
        self.live: Counter[str] = Counter()  # GL objects by kind, and "bytes" of buffers
        self.freed: weakref.WeakSet[object] = weakref.WeakSet()  # released buffers that something still refers to
        self.window_used = 0  # the bytes of `upload_window` that the GPU may still have to copy
        self._native = native
        self._lock = threading.RLock()
        self._garbage: deque[tuple[Any, Counter[str]]] = deque()
        self._dead: str | None = None
        self._release = weakref.finalize(self, _release_native, native, os.getpid())
        self._release.atexit = False
        with self:
            self.api = Api(native.load_opengl_function, native.es)
            self.device = _describe(self.api, native.es, family)
            self.buffer_textures = BufferTextures(self.api)
            self.quirks = quirks_of(self.device.name, self.api.string(VENDOR), self.device.family)
            self.jobs = Jobs(self.api, native, self.quirks.merges_flushes)
            self.gl = _wrap(native)
            self.receipts = Receipts(self.gl, self.api, self.can_map_persistently, self.device.family.loss_is_reset)
            for _ in range(16):  # ModernGL probes desktop-only state, which leaves errors behind on ES
                self.api.glGetError()
        shield_later_imports()
        if profile:
            self.device = replace(self.device, limits=self.device.limits.within(profile_limits(profile)))

    @property
    def es(self) -> bool:
        return self._native.es

    @property
    def is_alive(self) -> bool:
        """Whether it is neither lost nor closed."""
        return not self._dead

    @property
    def can_map_persistently(self) -> bool:
        """Whether a buffer can stay mapped while the GPU uses it."""
        return ("GL_EXT_buffer_storage" if self.es else "GL_ARB_buffer_storage") in self.device.extensions

    @cached_property
    def staging(self) -> "moderngl.Buffer":
        """The buffer through which `Buffer.read` goes where memory is not unified. Use it inside the context."""
        return self.gl.buffer(reserve=STAGING_BYTES)

    @cached_property
    def upload_window(self) -> tuple["moderngl.Buffer", int]:
        """The mapped buffer from which the GPU copies uploads, and its address. Use it inside the context."""
        buffer = self.gl.buffer(reserve=WINDOW_BYTES)
        address = self.api.map_persistently(buffer.glo, WINDOW_BYTES)
        self.check("map memory for uploads")
        return buffer, address

    @cached_property
    def clock(self) -> Clock:
        """The GPU's clock, for use inside the context."""
        self.check("finish the earlier calls")
        return Clock(self.api, self.es, self.device.extensions)

    def __enter__(self) -> "Context":
        claim_driver()
        outer, undo = _thread.context, _thread.undo
        try:
            undo.append(None)
            if outer is not self:
                with self._lock:  # Ctrl-C may end this wait; the second hold cannot fail, so its release is always due
                    try:
                        self._lock.acquire()
                    finally:
                        undo.append(self._lock.release)
            if self._dead:
                raise DeviceError(self._dead)
            if outer is not self:
                self._native.bind(undo)
                undo.append(partial(setattr, _thread, "context", outer))
                _thread.context = self
            if self._garbage:
                self._collect()
            return self
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        undo = _thread.undo
        start = len(undo) - 1
        while undo[start] is not None:
            start -= 1
        _undo_down_to(start)

    def barrier(self, bits: int = _ALL_BARRIERS) -> Callable[[], None]:
        """A call of glMemoryBarrier, for use inside the context."""
        barrier = partial(self.gl.mglo.memory_barrier, bits, False)
        return partial(_then_flush, barrier, self.api) if self.quirks.flushes_at_barriers else barrier

    def import_dmabuf(self, image: DmabufImage, target: int) -> bool:
        """Inside the context: give the texture that is bound to `target` the image's memory, if the driver will."""
        if "GL_OES_EGL_image" not in self.device.extensions:
            return False
        self.check("finish the earlier calls")
        attach = partial(self.api.glEGLImageTargetTexture2DOES, target)
        return self._native.import_dmabuf(image, attach) and not self.api.glGetError()

    def check(self, action: str) -> None:
        """Raise if any GL call since the last check failed."""
        if code := self.api.glGetError():
            message = f"cannot {action}: {_ERRORS.get(code, f'GL error {code:#x}')}"
            if code == _CONTEXT_LOST:
                self._dead = message
            raise DeviceError(message)

    def wait(self) -> None:
        """Block, with the GIL released, until the GPU has finished. Raise if any of the work did not run."""
        fence = self.api.fence()
        try:
            if not self.api.has_passed(fence, _SHORT_WAIT):
                self.api.glFinish()
        finally:
            self.api.glDeleteSync(fence)
        self.jobs.note_idle()
        self.window_used = 0
        self.check("finish the GPU's work")
        self.receipts.check_all()

    def adopt(self, owner: object, handle: Any, **counts: int) -> weakref.finalize:
        """Release `handle` once `owner` is gone or the result is called.

        That can happen on any thread at any moment, so the handle waits for the next entry into this context.
        """
        self.live.update(counts)
        finalizer = weakref.finalize(owner, self._garbage.append, (handle, Counter(counts)))
        finalizer.atexit = False
        return finalizer

    @leaves_contexts
    def count(self) -> Counter[str]:
        """Return how many "buffers" and "programs" are alive, and the "bytes" of those buffers."""
        with self:
            return self.live.copy()

    def collect(self) -> None:
        """Release now what was dropped. A lost or closed context has nothing left to release."""
        if self.is_alive:
            self.count()

    def close(self) -> None:
        """Destroy the context with all its objects."""
        claim_driver()
        with self._lock:
            self._dead = "the context is closed"
            self._release()

    def _collect(self) -> None:
        while self._garbage:
            handle, counts = self._garbage.popleft()
            if counts["buffers"]:
                self.buffer_textures.detach(handle.glo)
            handle.release()
            self.live.subtract(counts)


def _then_flush(call: Callable[[], None], api: Api) -> None:
    call()
    api.glFlush()


def _release_native(native: NativeContext, pid: int) -> None:
    if pid == os.getpid():
        native.release()
