import gc
import pickle

import numpy as np
import pytest
from functions.harness import OUT, empty, run
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

import gcrt
from gcrt import BorderSize, Coordinates, DataType, GCSubTensor, GCTensor, InvalidArgumentError, TensorInfo, TensorShape


def product_of(x):
    """An input, an output, and the function that squares one into the other, already run once."""
    source, target, function = GCTensor.from_numpy(x), GCTensor(), gcrt.GCPixelWiseMultiplication()
    function.configure(source, source, target)
    function.run()
    return source, target, function


def test_acls_life_cycle():
    source, target, function = GCTensor(), GCTensor(), gcrt.GCTranspose()
    source.allocator().init(TensorInfo(TensorShape(3, 2, 1), 1, DataType.F16))
    function.configure(source, target)
    for tensor in (source, target):
        tensor.info().auto_padding()
        tensor.allocator().allocate()
    source.map()[...] = [[1, 2, 3], [4, 5, 6]]
    source.unmap()
    function.run()
    with target.mapped() as array:
        assert array.tolist() == [[[1, 4], [2, 5], [3, 6]]]
        assert target.buffer().view(np.float16)[target.info().offset_element_in_bytes(Coordinates(1, 2)) // 2] == 6
    assert target.buffer() is None


def test_padding_surrounds_each_plane():
    info = TensorInfo(TensorShape(5, 3, 2), 1, DataType.F32)
    assert info.extend_padding(BorderSize(1, 2, 3, 4)) and not info.extend_padding(1)
    assert list(info.strides_in_bytes()) == [4, 44, 308]
    assert (info.offset_first_element_in_bytes(), info.total_size()) == (60, 616)
    assert tuple(BorderSize(1, 2) * 1.5) == (1, 3, 1, 3)


@pytest.mark.parametrize(
    "array",
    [
        noise(4, 6)[::-1, ::2],
        np.asfortranarray(noise(3, 4)),
        np.broadcast_to(noise(3), (2, 3)),
        noise(2, 3).astype(">f4"),
        noise(2, 3).astype(">f8"),
        np.arange(5, dtype=">i2"),
        np.frombuffer(b"\0" + noise(3).tobytes(), np.float32, offset=1),
        [[0.5, 1.0]],
        np.float16(2),
    ],
)
def test_odd_arrays_are_taken(array):
    tensor = GCTensor.from_numpy(array)
    np.testing.assert_array_equal(tensor, array)
    tensor.clear()
    assert not tensor.numpy().any()
    tensor.write(array)
    np.testing.assert_array_equal(tensor, array)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GCTensor.from_numpy(np.arange(3)), "int64.*astype"),
        (lambda: GCTensor.from_numpy([[1.0], [1.0, 2.0]]), "not an array"),
        (lambda: GCTensor.from_numpy([1e300]), "cannot hold"),
        (lambda: GCTensor.from_numpy(np.zeros((1,) * 7)), "at most 6"),
        (lambda: empty((1,), DataType.U8).write([256]), "256"),
        (lambda: empty((1,), DataType.S16).write([0.5]), "0.5"),
        (lambda: empty((2, 3)).write(noise(3, 2)), "NumPy.s order"),
        (lambda: empty((2,)).numpy(), "no values"),
        (lambda: empty((2,)).unmap(), "not mapped"),
        (lambda: GCTensor().allocator().allocate(), "no shape"),
        (lambda: GCTensor.from_numpy(noise(2)).info().extend_padding(1), "allocated"),
        (lambda: GCSubTensor(empty((4, 6)), (2, 2), Coordinates(0, 3)), "does not fit"),
        (lambda: GCSubTensor(empty((4, 6)), (2, 2), (-1, 0)), "does not fit"),
        (lambda: pickle.dumps(empty((2,))), "numpy"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call()


@given(st.data(), st.sampled_from([np.uint8, np.float16, np.float32]), st.integers(0, 2))
def test_nested_sub_tensors_are_numpy_slices(data, dtype, padding):
    shape = data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    whole, root = np.arange(np.prod(shape)).reshape(shape).astype(dtype), empty(shape, DataType.of(dtype))
    root.info().extend_padding(padding)
    root.write(whole)
    array, tensor = whole, root
    for _ in range(2):
        starts = [data.draw(st.integers(0, n - 1)) for n in array.shape]
        array = array[tuple(slice(s, data.draw(st.integers(s + 1, n))) for s, n in zip(starts, array.shape))]
        tensor = GCSubTensor(tensor, array.shape, starts)
    with tensor.mapped() as mapped:
        np.testing.assert_array_equal(mapped, array)
        mapped[...] = array[...] = 77
    np.testing.assert_array_equal(root.numpy(), whole)


def test_a_sub_tensor_may_extend_its_parent():
    parent = empty(TensorShape(2, 2))
    GCSubTensor(parent, TensorShape(2, 2), Coordinates(1, 0, 1), extend_parent=True).write(np.ones((2, 2)))
    assert parent.numpy().tolist() == [[[0, 0, 0]] * 2, [[0, 1, 1]] * 2]


def test_only_disjoint_views_can_be_mapped_together():
    parent = GCTensor.from_numpy(np.zeros((2, 2), np.float16))
    left, right = (GCSubTensor(parent, (2, 1), (0, column)) for column in (0, 1))
    with left.mapped() as a, right.mapped() as b:
        a[:], b[:] = 1, 2
        for call in (parent.map, parent.numpy, left.map, lambda: run(gcrt.GCTranspose, parent, OUT)):
            with pytest.raises(InvalidArgumentError, match="mapped"):
                call()
    assert parent.numpy().tolist() == [[1, 2], [1, 2]]


def test_a_function_does_not_run_on_a_mapped_tensor():
    source, target, function = product_of(np.float32([2]))
    for tensor in (source, target):
        with tensor.mapped() as array, pytest.raises(InvalidArgumentError, match="unmap"):
            array[0] = 3
            function.run()
    function.run()
    assert target.numpy() == [9]


@pytest.mark.parametrize("end", [GCTensor.unmap, lambda tensor: tensor.allocator().free(), lambda tensor: None])
def test_a_mapped_array_outlives_its_tensor(end):
    x = noise(100_000)
    tensor = GCTensor.from_numpy(x)
    array = tensor.map()
    end(tensor)
    del tensor
    GCTensor.from_numpy(-x)
    np.testing.assert_array_equal(array, x)


def test_a_write_after_unmap_is_not_lost_in_silence():
    with GCTensor.from_numpy(noise(3)).mapped() as array:
        pass
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1


@pytest.mark.parametrize("freed", [0, 1])
def test_use_after_free_raises_until_the_tensor_is_allocated_again(freed):
    x = noise(4)
    *tensors, function = product_of(x)
    tensor, part = tensors[freed], GCSubTensor(tensors[freed], (2,), (1,))
    function.run()
    function.run()
    tensor.allocator().free()
    tensor.allocator().free()
    for call in (tensor.numpy, tensor.map, tensor.clear, part.numpy, function.run, lambda: tensor.write(x)):
        with pytest.raises(InvalidArgumentError, match="freed"):
            call()
    tensor.allocator().allocate()
    tensors[0].write(2 * x)
    function.run()
    np.testing.assert_array_equal(tensors[1].numpy(), 4 * x * x)


def test_a_reshaped_tensor_calls_for_configure():
    source, _, function = product_of(noise(4))
    source.allocator().free()
    source.allocator().init(TensorInfo((2,), 1, DataType.F32))
    source.write([1, 2])
    with pytest.raises(InvalidArgumentError, match="configure"):
        function.run()


def test_dropped_tensors_and_functions_free_their_memory_without_the_collector():
    scheduler = gcrt.GCScheduler.get()

    def work():
        run(gcrt.GCConvolutionLayer, noise(2, 3, 3), noise(2, 2, 1, 1), noise(2), OUT, gcrt.PadStrideInfo()).map()
        return scheduler.context.count()

    gc.collect()
    gc.disable()
    try:
        assert work() == work() == work()
    finally:
        gc.enable()


def test_two_contexts_keep_apart():
    with gcrt.GCRuntimeContext() as ctx:
        ours, theirs = GCTensor.from_numpy(np.float32([2])), GCTensor.from_numpy(np.float32([3]), ctx=ctx)
        function = gcrt.GCActivationLayer(ctx)
        square = gcrt.ActivationLayerInfo(gcrt.ActivationFunction.SQUARE)
        with pytest.raises(InvalidArgumentError, match="different contexts"):
            function.configure(theirs, ours, square)
        function.configure(theirs, None, square)
        function.run()
        function.run()
        assert (ours.numpy(), theirs.numpy()) == (2, 81)
    for call in (theirs.numpy, function.run):
        with pytest.raises(gcrt.DeviceError, match="closed"):
            call()
    assert ours.numpy() == 2


def test_a_clone_describes_a_new_tensor():
    packed = GCTensor.from_numpy(np.zeros((4, 4, 2), np.uint8), format=gcrt.Format.YUYV422)
    assert packed.info().clone().set_data_type(DataType.F32).total_size() == 4 * packed.info().total_size()
    assert GCSubTensor(packed, (2, 2, 2), (0, 0, 0)).info().clone().format() is gcrt.Format.YUYV422
