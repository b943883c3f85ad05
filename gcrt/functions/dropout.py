"""Dropout, as used in training."""

import numbers

from ..core.errors import require
from ..core.random_state import first_state
from ..core.types import require_finite
from ..layers.random import draw_mask, dropout
from ..runtime.data_types import DataType
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import FLOATS, info_of, result_info, same_shape, tensor_of
from .function import IGCSimpleFunction


class GCDropoutLayer(IGCSimpleFunction):
    """A function that computes `output = input * mask / (1 - ratio)` on float tensors, as in training."""

    def configure(
        self, input: GCTensor, mask: GCTensor, output: GCTensor, ratio: float, forward: bool, seed: int | None = None
    ) -> None:
        """Set the tensors and the share `ratio` of elements to drop, which is at least 0 and below 1.

        With `forward`, each run first draws a fresh `mask`: 0 with probability `ratio`, and otherwise 1. A `seed` fixes
        the sequence of masks. Without `forward`, a run only reads the mask.
        """
        b = self._builder()
        x = b.read(input, "input", FLOATS).tensor
        info = input.info()
        require(0 <= require_finite(ratio, "ratio") < 1, f"ratio is {ratio}; it must be at least 0 and below 1")
        require(
            seed is None or (isinstance(seed, numbers.Integral) and seed >= 0),
            f"seed is {seed!r}; give a whole number of 0 or more, or None",
        )
        require(tensor_of(mask, "mask") not in (input, output), "the mask must be a tensor of its own")
        if mask.info().initialized or not forward:
            given = info_of(mask, "mask", [info.data_type()]).shape
            require(same_shape(given, info.shape), f"the mask has shape {given}; it needs the input's, {info.shape}")

        if forward:
            state = GCTensor(input.scheduler)
            state.allocator().init(TensorInfo((3,), 1, DataType.S32))
            kept, next_state = draw_mask(b, b.read(state, "state").tensor, x.shape, ratio)
            b.write(state, state.info(), next_state)
            b.write(mask, result_info(mask, info), kept)
        else:
            kept = b.reshape(b.read(mask, "mask").tensor, x.shape)
        b.write(output, result_info(output, info), dropout(b, x, kept, ratio))
        self._configure(b)
        if forward and not self._validating:
            state.write(first_state(seed))
