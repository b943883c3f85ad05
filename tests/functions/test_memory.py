import gc
import threading
from itertools import combinations, pairwise

import acl_reference as reference
import numpy as np
import pytest
from functions.harness import act, empty
from helpers import assert_close, noise
from hypothesis import given
from hypothesis import strategies as st

import gcrt
from gcrt import GCBufferAllocator, GCTensor, InvalidArgumentError, MemoryGroup


@pytest.fixture
def manager():
    return gcrt.MemoryManagerOnDemand(gcrt.BlobLifetimeManager(), gcrt.PoolManager())


def device_bytes():
    gc.collect()  # what other tests have left must not go between two readings
    scheduler = gcrt.GCScheduler.get()
    scheduler.sync()
    return scheduler.context.count()["bytes"]


def chain(x, group, length=10):
    """Functions that each add one, and their tensors. Those in between belong to `group`."""
    tensors, functions = [GCTensor.from_numpy(x), *(GCTensor() for _ in range(length))], []
    for source, target in pairwise(tensors):
        if target is not tensors[-1]:
            group.manage(target)
        functions.append(gcrt.GCActivationLayer())
        functions[-1].configure(source, target, act("LINEAR", 1, 1))
        source.allocator().allocate()
    return functions, tensors


def run_all(group, functions):
    with gcrt.MemoryGroupResourceScope(group):
        for function in functions:
            function.run()


def test_a_managed_chain_uses_less_memory(manager):
    x, used = noise(64, 64), []
    for group in (MemoryGroup(), MemoryGroup(manager)):
        before = device_bytes()
        functions, tensors = chain(x, group)
        if group.mappings():
            manager.populate(GCBufferAllocator(), 1)
        for _ in range(2):
            run_all(group, functions)
            assert_close(tensors[-1].numpy(), x + 10)
        used.append((device_bytes() - before) / x.nbytes)
        del functions, tensors
    assert used == [11, 4]
    assert [blob.size for blob in manager.lifetime_manager().info()] == [x.nbytes] * 2


def test_groups_on_two_threads_take_turns_in_one_pool(manager):
    inputs, groups = [noise(64, 64), noise(16)], [MemoryGroup(manager), MemoryGroup(manager)]
    chains, results = [chain(x, group, 4) for x, group in zip(inputs, groups)], [[], []]
    manager.populate(GCBufferAllocator(), 1)

    def work(index):
        for _ in range(20):
            run_all(groups[index], chains[index][0])
            results[index].append(chains[index][1][-1].numpy())

    threads = [threading.Thread(target=work, args=(index,)) for index in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for x, result in zip(inputs, results):
        assert_close(np.array(result), np.array([x + 4] * 20))


@pytest.mark.parametrize("nested", [False, True])
def test_functions_share_their_scratch_memory(nested, manager):
    """A transposition in place goes through scratch memory. Within an open lifetime, that joins the open group."""
    x, outer, marker = noise(64, 64), MemoryGroup(manager), empty((4,))
    tensor, functions = GCTensor.from_numpy(x), [gcrt.GCTranspose(manager) for _ in range(3)]
    before = device_bytes()
    if nested:
        outer.manage(marker)
    for function in functions:
        function.configure(tensor, tensor)
    if nested:
        marker.allocator().allocate()
    with pytest.raises(InvalidArgumentError, match="acquire" if nested else "populate"):
        functions[0].run()
    manager.populate(GCBufferAllocator(), 1)
    run_all(outer, functions)
    np.testing.assert_array_equal(tensor.numpy(), x.T)
    assert device_bytes() - before == x.nbytes + 16 * nested
    manager.clear()
    assert (device_bytes(), manager.pool_manager().num_pools()) == (before, 0)


def test_acls_example_of_layers_with_one_manager(manager):
    x, w = noise(3, 8), noise(5, 8)
    layer = gcrt.GCFullyConnectedLayer(manager)
    softmax = gcrt.GCSoftmaxLayer(manager)
    logits = GCTensor()
    output = GCTensor()
    layer.configure(GCTensor.from_numpy(x), GCTensor.from_numpy(w), None, logits)
    softmax.configure(logits, output)
    manager.populate(GCBufferAllocator(), 2)
    layer.run()
    softmax.run()
    assert manager.pool_manager().num_pools() == 2
    assert_close(output.numpy(), reference.softmax(x @ w.T).astype(np.float32))


@given(
    st.lists(st.integers(1, 99), min_size=1, max_size=12).flatmap(
        lambda sizes: st.tuples(st.just(sizes), st.permutations([*range(len(sizes))] * 2))
    )
)
def test_live_tensors_never_share_a_blob(example):
    """The first event of each tensor starts its lifetime, and the second ends it."""
    (sizes, events), manager = example, gcrt.MemoryManagerOnDemand()
    group, tensors, live, most = MemoryGroup(manager), [empty((4 * size,)) for size in sizes], set(), 0
    together = set()
    for index in events:
        tensors[index].allocator().allocate() if index in live else group.manage(tensors[index])
        live ^= {index}
        together |= set(combinations(live, 2))
        most = max(most, len(live))
    blob_of, blobs = [group.mappings()[tensor.storage] for tensor in tensors], manager.lifetime_manager().info()
    assert all(blob_of[a] != blob_of[b] for a, b in together)
    assert all(blobs[blob].size >= 16 * size for blob, size in zip(blob_of, sizes))
    assert len(blobs) == most


def test_mistakes_raise(manager):
    group, x = MemoryGroup(manager), noise(8)
    functions, tensors = chain(x, group, 3)

    def raises(message, call, *arguments):
        with pytest.raises(InvalidArgumentError, match=message):
            call(*arguments)

    raises("populate", group.acquire)
    raises("before allocate", group.manage, tensors[0])
    manager.populate(GCBufferAllocator(), 1)
    raises("clear", manager.populate, GCBufferAllocator(), 1)
    raises("acquire", functions[0].run)
    raises("acquire", tensors[1].numpy)

    late, larger = MemoryGroup(manager), empty((99,))
    late.manage(larger)
    raises("still open", manager.populate, GCBufferAllocator(), 1)
    larger.allocator().allocate()
    raises("too small", late.acquire)
    with group:
        raises("wait for ever", late.acquire)
        raises("in use", manager.clear)
        tensors[1].allocator().free()
    with group:
        raises("freed", functions[0].run)


def test_a_lifetime_that_ends_before_its_reader_is_caught(manager):
    group, first, second, function = MemoryGroup(manager), empty((4,)), empty((4,)), gcrt.GCSoftmaxLayer()
    for tensor in (first, second):
        group.manage(tensor)
        tensor.allocator().allocate()
    function.configure(first, second)
    manager.populate(GCBufferAllocator(), 1)
    with group, pytest.raises(InvalidArgumentError, match="same blob"):
        function.run()
