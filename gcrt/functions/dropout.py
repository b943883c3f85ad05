"""Dropout, as used in training."""

import numbers

import numpy as np

from ..core.errors import require
from ..core.formula import Formula
from ..core.types import I32, require_finite
from ..kernels.dropout import dropout_mask
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, info_of, result_info, same_shape, tensor_of
from .function import IGCSimpleFunction
from .plan import Plan, part


class GCDropoutLayer(IGCSimpleFunction):
    """output = input * mask / (1 - ratio)

    Each `forward` run first draws a fresh mask, 0 with probability `ratio` and else 1; a `seed` fixes the sequence of
    masks. The backward pass reads the mask.
    """

    def configure(
        self, input: GCTensor, mask: GCTensor, output: GCTensor, ratio: float, forward: bool, seed: int | None = None
    ) -> None:
        info = info_of(input, "input", FLOATS)
        require(0 <= require_finite(ratio, "ratio") < 1, f"ratio is {ratio}; it must be at least 0 and below 1")
        require(
            seed is None or (isinstance(seed, numbers.Integral) and seed >= 0),
            f"seed is {seed!r}; give a whole number of 0 or more, or None",
        )
        require(tensor_of(mask, "mask") not in (input, output), "the mask must be a tensor of its own")
        if mask.info().initialized or not forward:
            given = info_of(mask, "mask", [info.data_type()]).shape
            require(same_shape(given, info.shape), f"the mask has shape {given}; it needs the input's, {info.shape}")
        results = {
            tensor: result_info(tensor, info.shape, info) for tensor in ([mask, output] if forward else [output])
        }
        state = View.constant(np.array([*np.random.SeedSequence(seed).generate_state(2), 0], np.uint32).view(I32))

        def build(plan: Plan) -> None:
            kept = plan.write(mask, info.shape) if forward else plan.read(mask, info.shape)
            target = plan.write(output, info.shape, element_wise=True)
            if forward:  # the GPU counts the runs, so that the host has nothing to update
                runs = part(state, 0, 2, 1)
                plan.add(pointwise, Operand(runs, Formula.input(0, I32) + 1), Operand(runs))
                plan.add(dropout_mask, state, Operand(kept), ratio)
                target = plan.stand_in(target, info.shape) if target.overlaps(kept) else target
            value = Formula.input(0) * Formula.input(1) * (1 / (1 - ratio))
            plan.add(pointwise, Operand.of(value, input.view(), kept, shape=info.shape), Operand(target))

        self._configure(build, results, input=input, mask=None if forward else mask)
