"""Layouts against NumPy's own views, on seeded shapes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gcrt.core.layout import Layout


@st.composite
def stored(draw):
    """An array of distinct values, its layout, and memory that holds it so."""
    shape = tuple(draw(st.lists(st.integers(1, 9), min_size=1, max_size=4)))
    layout = Layout.dense(shape, draw(st.none() | st.integers(0, len(shape) - 1)))
    array, memory = np.arange(layout.size).reshape(shape), np.full(layout.span()[1], -1)
    layout.put(memory, array)
    return array, layout, memory


@given(stored(), st.data())
def test_transpose_and_slice_agree_with_numpy(stored, data):
    array, layout, memory = stored
    order = data.draw(st.permutations(range(array.ndim)))
    array, layout = array.transpose(order), layout.transpose(order)
    np.testing.assert_array_equal(layout.take(memory), array)
    start, step = data.draw(st.integers(0, len(array) - 1)), data.draw(st.sampled_from([1, 2, -1]))
    part = layout.slice(0, start, len(array[start::step]), step)
    assert layout.sliced == 0 if part is None else (part.take(memory) == array[start::step]).all()


@given(stored(), st.data())
def test_reshape_agrees_with_numpy_wherever_it_gives_a_view(stored, data):
    array, layout, memory = stored
    first = data.draw(st.sampled_from([n for n in range(1, array.size + 1) if array.size % n == 0]))
    view = layout.reshape((first, 1, array.size // first))
    assert layout.sliced is not None if view is None else (view.take(memory) == array.reshape(view.shape)).all()
