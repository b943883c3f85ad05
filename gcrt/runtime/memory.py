"""ACL's memory managers: tensors whose lifetimes do not overlap take turns in the same buffers ("blobs")."""

import threading
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..core.errors import InvalidArgumentError, require
from ..core.types import require_kind, require_whole
from ..gl.buffer import Buffer
from .context import Owner, scheduler_of
from .storage import Storage
from .tensor import GCTensor

Mappings = WeakKeyDictionary[Storage, int]  # the blob of each storage


class MappingType(Enum):
    """How a pool places tensors. gcrt's pools always use `BLOBS`, which are whole buffers."""

    BLOBS = 0
    OFFSETS = 1


class BlobInfo(NamedTuple):
    """What a blob, a buffer in which tensors take turns, must offer: its `size` in bytes.

    `owners` is the most tensors of one group that share it. A blob is a whole buffer, so it meets any `alignment`.
    """

    size: int = 0
    alignment: int = 0
    owners: int = 1


class GCBufferAllocator:
    """The maker of a memory pool's buffers, on the default device or on `ctx`."""

    def __init__(self, ctx: Owner = None) -> None:
        self._scheduler = scheduler_of(ctx)

    def allocate(self, size: int, alignment: int = 0) -> Buffer:
        """Return a zeroed buffer of `size` bytes, which meets any alignment. `make_region` is another name for this."""
        require(size >= 0, f"cannot allocate {size} bytes")
        buffer = Buffer(self._scheduler.context, size)
        buffer.clear()
        return buffer

    make_region = allocate

    def free(self, buffer: Buffer) -> None:
        """Release `buffer` once the queued work has run. Any later use of a tensor in it raises."""
        self._scheduler.free(require_kind(buffer, Buffer, "buffer"))


class BlobMemoryPool:
    """A set of buffers, one for each blob, that one `MemoryGroup` holds at a time."""

    def __init__(self, allocator: GCBufferAllocator, blob_info: Sequence[BlobInfo]) -> None:
        self._allocator = require_kind(allocator, GCBufferAllocator, "allocator")
        self._blob_info = list(blob_info)
        self._blobs = [allocator.make_region(blob.size, blob.alignment) for blob in blob_info]
        self._is_freed = False

    def acquire(self, mappings: Mapping[Storage, int]) -> None:
        """Place a group's tensors, given by its `mappings()`, in their blobs."""
        require(not self._is_freed, "the pool was freed; make another with populate() or create_pool()")
        require(
            all(blob < len(self._blobs) and s.size <= self._blobs[blob].size for s, blob in mappings.items()),
            "the pool is too small for tensors that were managed after populate(); call clear(), then populate() again",
        )
        for storage, blob in mappings.items():
            storage.place(self._blobs[blob])

    def release(self, mappings: Mapping[Storage, int]) -> None:
        """Take a group's tensors out of their blobs."""
        for storage in mappings:
            storage.place(None)

    def duplicate(self) -> "BlobMemoryPool":
        """Return a new pool with blobs of the same sizes."""
        return BlobMemoryPool(self._allocator, self._blob_info)

    def mapping_type(self) -> MappingType:
        """Return `MappingType.BLOBS`."""
        return MappingType.BLOBS

    def free(self) -> None:
        """Give the buffers back now. A function whose tensors were in them raises until another pool is acquired."""
        self._is_freed = True
        while self._blobs:
            self._allocator.free(self._blobs.pop())


class PoolManager:
    """The keeper of a memory manager's pools, which lends each to one group at a time."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._free: list[BlobMemoryPool] = []
        self._locked: dict[BlobMemoryPool, int] = {}  # and the thread that locked each

    def lock_pool(self) -> BlobMemoryPool:
        """Return a free pool, after waiting for one. A thread that would wait for itself gets an error."""
        with self._changed:
            while not self._free:
                require(self._locked, "there is no pool; call the manager's populate() after every configure()")
                require(
                    set(self._locked.values()) != {threading.get_ident()},
                    "this thread holds every pool, so it would wait for ever; release one, or populate() with more",
                )
                self._changed.wait()
            pool = self._free.pop()
            self._locked[pool] = threading.get_ident()
            return pool

    def unlock_pool(self, pool: BlobMemoryPool) -> None:
        """Take back a pool that `lock_pool` lent."""
        with self._changed:
            require(self._locked.pop(pool, None), "the pool is not locked")
            self._free.append(pool)
            self._changed.notify_all()

    def register_pool(self, pool: BlobMemoryPool) -> None:
        """Add a pool. No pool may be in use."""
        with self._changed:
            self._require_idle()
            self._free.append(pool)

    def release_pool(self) -> BlobMemoryPool | None:
        """Remove one pool and return it, or return None if there is none. No pool may be in use."""
        with self._changed:
            self._require_idle()
            return self._free.pop() if self._free else None

    def clear_pools(self) -> None:
        """Remove and free all the pools."""
        while pool := self.release_pool():
            pool.free()

    def num_pools(self) -> int:
        """Return the number of pools, free or lent."""
        with self._changed:
            return len(self._free) + len(self._locked)

    def _require_idle(self) -> None:
        require(not self._locked, "a pool is in use; release() its group first")


class BlobLifetimeManager:
    """The planner of a memory manager, which gives each new lifetime the most recently freed blob.

    One group is active at a time, until all its lifetimes have ended. What is managed meanwhile joins that group. So a
    function that is configured then has its scratch memory there, and runs only while that group is acquired.
    """

    def __init__(self) -> None:
        self._active: MemoryGroup | None = None
        self._open: dict[Storage, list[Storage]] = {}  # each live storage's blob, as the storages that share it
        self._free: list[list[Storage]] = []
        self._blobs: list[BlobInfo] = []
        self._groups: WeakKeyDictionary[Storage, Mappings] = WeakKeyDictionary()  # where each storage was entered

    def register_group(self, group: "MemoryGroup") -> None:
        """Make `group` the active one, unless another is."""
        self._active = self._active or group

    def release_group(self, group: "MemoryGroup") -> bool:
        """Forget a group's tensors, and return whether it had any. The blobs keep their sizes."""
        known = bool(group.mappings())
        group.release()
        group.mappings().clear()
        return known

    def start_lifetime(self, storage: Storage) -> None:
        """Give a tensor's storage a blob. `MemoryGroup.manage` calls this."""
        require(self._active, "no group is registered; use MemoryGroup.manage()")
        self._open[storage] = self._free.pop() if self._free else []  # no best fit: the size is not known yet

    def end_lifetime(self, storage: Storage) -> None:
        """Free the storage's blob for later lifetimes. A managed tensor's `allocate` calls this."""
        require(storage in self._open, "the tensor's lifetime has not started; call MemoryGroup.manage() first")
        self._free.append([*self._open.pop(storage), storage])
        if self._active and not self._open:
            self._settle(self._active)

    def forget(self, storage: Storage) -> None:
        """Take a freed tensor out of its blob, whether or not its lifetime has ended."""
        if storage in self._open:
            self.end_lifetime(storage)
        for blob in (*self._free, *self._open.values()):
            blob[:] = [other for other in blob if other is not storage]
        if mappings := self._groups.pop(storage, None):
            mappings.pop(storage, None)

    def are_all_finalized(self) -> bool:
        """Return whether every lifetime has ended."""
        return not self._open

    def create_pool(self, allocator: GCBufferAllocator) -> BlobMemoryPool:
        """Return a new pool with a buffer for each blob."""
        return BlobMemoryPool(allocator, self._blobs)

    def mapping_type(self) -> MappingType:
        """Return `MappingType.BLOBS`."""
        return MappingType.BLOBS

    def info(self) -> list[BlobInfo]:
        """Return the blobs, each as large as any group needs it. They never shrink."""
        return list(self._blobs)

    def _settle(self, group: "MemoryGroup") -> None:
        """Number the group's blobs, largest first, so that the maximum over all groups at each number stays small."""
        blobs = sorted(filter(None, self._free), key=lambda blob: -max(storage.size for storage in blob))
        group.mappings().update({storage: index for index, blob in enumerate(blobs) for storage in blob})
        self._groups.update(dict.fromkeys(group.mappings(), group.mappings()))
        needs = [BlobInfo(max(storage.size for storage in blob), 0, len(blob)) for blob in blobs]
        self._blobs = [BlobInfo(*map(max, a, b)) for a, b in zip_longest(self._blobs, needs, fillvalue=BlobInfo())]
        self._active = None
        self._free = []


class MemoryManagerOnDemand:
    """A memory manager, which lets tensors whose lifetimes do not overlap take turns in the same buffers.

    Give it to a `MemoryGroup` or to functions, configure everything, and then call `populate`.
    """

    def __init__(
        self, lifetime_manager: BlobLifetimeManager | None = None, pool_manager: PoolManager | None = None
    ) -> None:
        self._lifetimes = require_kind(
            lifetime_manager or BlobLifetimeManager(), BlobLifetimeManager, "lifetime_manager"
        )
        self._pools = require_kind(pool_manager or PoolManager(), PoolManager, "pool_manager")

    def lifetime_manager(self) -> BlobLifetimeManager:
        """Return the `BlobLifetimeManager`."""
        return self._lifetimes

    def pool_manager(self) -> PoolManager:
        """Return the `PoolManager`."""
        return self._pools

    def populate(self, allocator: GCBufferAllocator, num_pools: int = 1) -> None:
        """Allocate the pools, once every lifetime has ended: one for each group that holds memory at the same time."""
        require(self._lifetimes.are_all_finalized(), "a managed tensor's lifetime is still open; allocate() it first")
        require(not self._pools.num_pools(), "the manager already has pools; call clear() first")
        for pool in [self._lifetimes.create_pool(allocator) for _ in range(require_whole(num_pools, "num_pools", 1))]:
            self._pools.register_pool(pool)

    def clear(self) -> None:
        """Free the pools."""
        self._pools.clear_pools()


class MemoryGroup:
    """A set of tensors that have a pool's memory only between `acquire` and `release`, or in a `with` block.

    A managed tensor's values last only until its blob's next user writes, so keep inputs, weights and results
    unmanaged. With no manager, the tensors own their memory.
    """

    def __init__(self, memory_manager: MemoryManagerOnDemand | None = None) -> None:
        self._manager = memory_manager and require_kind(memory_manager, MemoryManagerOnDemand, "memory_manager")
        self._mappings: Mappings = WeakKeyDictionary()
        self._pool: BlobMemoryPool | None = None

    def __enter__(self) -> "MemoryGroup":
        self.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def manage(self, tensor: GCTensor) -> None:
        """Start `tensor`'s lifetime, before its producer is configured. `allocate()` ends it, after its last reader."""
        require_kind(tensor, GCTensor, "tensor")
        if self._manager:
            tensor.associate_memory_group(self)
            self.start_memory(tensor.storage)

    def manage_together(self, storages: Sequence[Storage]) -> None:
        """Manage a function's scratch memory, all of which is live for the length of a run."""
        for storage in storages:
            self.start_memory(storage)
        for storage in storages:
            self.finalize_memory(storage)

    def start_memory(self, storage: Storage) -> None:
        """Start the lifetime of a tensor's storage."""
        self._lifetimes().register_group(self)
        self._lifetimes().start_lifetime(storage)

    def finalize_memory(self, storage: Storage) -> None:
        """End the lifetime of a tensor's storage."""
        self._lifetimes().end_lifetime(storage)

    def forget(self, storage: Storage) -> None:
        """Take a freed tensor's storage out of the group."""
        self._lifetimes().forget(storage)

    def acquire(self) -> None:
        """Borrow a pool, after waiting for one, and place the tensors in it."""
        require(self._pool is None, "the group already holds its memory; call release() first")
        if self._manager and self._mappings:
            self._pool = self._manager.pool_manager().lock_pool()
            try:
                self._pool.acquire(self._mappings)
            except BaseException:
                self.release()
                raise

    def release(self) -> None:
        """Give the pool back. Work that is still queued is safe, as the pool's next user queues behind it."""
        if self._manager and (pool := self._pool):
            self._pool = None
            pool.release(self._mappings)
            self._manager.pool_manager().unlock_pool(pool)

    def mappings(self) -> Mappings:
        """Return the number of the blob for each tensor's storage."""
        return self._mappings

    def _lifetimes(self) -> BlobLifetimeManager:
        if self._manager is None:
            raise InvalidArgumentError("the group has no memory manager")
        return self._manager.lifetime_manager()


def MemoryGroupResourceScope(group: MemoryGroup) -> MemoryGroup:
    """Return `group` for use in a `with` statement, under ACL's name for that scope."""
    return require_kind(group, MemoryGroup, "group")
