"""Pooling."""

from dataclasses import replace

import numpy as np

from ..core.errors import UnsupportedError
from ..core.fixed_point import rounded_mean
from ..core.formula import Formula
from ..core.layer_info import PoolingLayerInfo, PoolingType
from ..core.sliding import Sliding
from ..core.types import I32, Shape, require_kind
from ..kernels.operand import Operand
from ..kernels.pool import pool
from ..kernels.quantized import centered, window_counts
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import QUANTIZED_8, REALS, FeatureMaps, encoding, info_of, real, stored
from .function import IGCSimpleFunction
from .plan import Plan


class GCPoolingLayer(IGCSimpleFunction):
    """The maximum, the mean, or (L2) the root mean square under each window."""

    def configure(
        self, input: GCTensor, output: GCTensor, pool_info: PoolingLayerInfo, indices: GCTensor | None = None
    ) -> None:
        info, layer = info_of(input, "input", REALS), require_kind(pool_info, PoolingLayerInfo, "pool_info")
        if indices is not None:
            raise UnsupportedError("GCPoolingLayer does not report the indices of maxima; pass indices=None")
        source = FeatureMaps.of(info, layer.data_layout)
        sliding, kind, count_padding = layer.sliding(source.size), layer.pool_type, not layer.exclude_padding
        target = source._replace(size=sliding.output(source.size))
        result = target.result(output, info)
        in_integers = info.data_type() in QUANTIZED_8 and encoding(info) == encoding(result)

        def build(plan: Plan) -> None:
            x, y = source.read(plan, input), target.write(plan, output)
            if kind is PoolingType.AVG and in_integers:  # a float division could miss a tie
                codes, counts = encoding(info), _counts(sliding, source.size, count_padding)
                mean = codes.saturate(rounded_mean(Formula.input(0, I32), Formula.input(1, I32)))
                dst = Operand(y).before_store(mean, View.constant(counts))
                plan.add(pool, "sum", centered(x, codes.zero), dst, sliding)
                return
            value, pooled = real(info), Formula.input()
            if kind is PoolingType.L2:
                value, pooled = value * value, pooled.apply("sqrt")
            operands = Operand(x, value), Operand(y, stored(result, pooled))
            plan.add(pool, "max" if kind is PoolingType.MAX else "mean", *operands, sliding, count_padding)

        self._configure(build, {output: result}, input=input)


def _counts(sliding: Sliding, size: Shape, count_padding: bool) -> np.ndarray:
    """The divisor of each window's mean."""
    if not count_padding:
        return window_counts(sliding, size)
    padded = tuple(map(sum, zip(size, sliding.before, sliding.after)))
    counts = window_counts(replace(sliding, before=(0, 0), after=(0, 0)), padded)
    height, width = sliding.output(size)
    return counts[:height, :width] if counts.ndim else counts
