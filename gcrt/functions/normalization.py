"""Normalisation by channel, by neighbourhood, and softmax."""

from ..core.errors import require
from ..core.formula import Formula
from ..core.layer_info import ActivationLayerInfo, NormalizationLayerInfo
from ..core.types import F32, require_finite, require_kind
from ..kernels.lrn import lrn
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..kernels.softmax import softmax
from ..runtime.tensor import GCTensor
from .arguments import (
    FLOATS,
    REALS,
    FeatureMaps,
    activation,
    info_of,
    numpy_axis,
    per_channel,
    real,
    result_info,
    stored,
    vector_info,
)
from .arithmetic import spanning
from .function import IGCSimpleFunction
from .plan import Plan, with_rank


class GCBatchNormalizationLayer(IGCSimpleFunction):
    """output = act(gamma * (input - mean) / sqrt(var + epsilon) + beta), in place if `output` is None."""

    def configure(
        self,
        input: GCTensor,
        output: GCTensor | None,
        mean: GCTensor,
        var: GCTensor,
        beta: GCTensor | None = None,
        gamma: GCTensor | None = None,
        epsilon: float = 0.001,
        act_info: ActivationLayerInfo | None = None,
    ) -> None:
        info, target = info_of(input, "input", FLOATS), input if output is None else output
        maps, act = FeatureMaps.of(info), activation(act_info)
        require(require_finite(epsilon, "epsilon") >= 0, f"epsilon is {epsilon}; it must not be negative")
        optional = {name: tensor for name, tensor in (("beta", beta), ("gamma", gamma)) if tensor is not None}
        vectors = {"mean": mean, "var": var, **optional}
        for name, tensor in vectors.items():
            vector_info(tensor, name, maps.channels, info.data_type())

        def build(plan: Plan) -> None:
            views = {name: with_rank(tensor.view(), 1) for name, tensor in vectors.items()}
            gain = Formula.constant(1) if gamma is None else Formula.input(1)
            factor = gain / (Formula.input(0) + epsilon).apply("sqrt")
            sources = [views[name] for name in ("var", "gamma") if name in views]
            tables = [plan.derived(Operand.of(factor, *sources, shape=(maps.channels,)), F32)]
            tables += [plan.derived(Operand(views[name]), F32) for name in ("mean", "beta") if name in views]
            # The mean goes first: folded into beta, it would cost the digits of an input that is far from 0.
            value = (Formula.input(0) - Formula.input(2)) * Formula.input(1)
            value = act.formula(value if beta is None else value + Formula.input(3))
            x, y = maps.read(plan, input), maps.write(plan, target, element_wise=True)
            plan.add(pointwise, Operand.of(value, x, *map(per_channel, tables), shape=x.shape), Operand(y))

        self._configure(build, {target: maps.result(target, info)}, input=input, **vectors)


class GCNormalizePlanarYUVLayer(IGCSimpleFunction):
    """output = (input - mean) / std, for any number of channels."""

    def configure(self, input: GCTensor, output: GCTensor, mean: GCTensor, std: GCTensor) -> None:
        info = info_of(input, "input", FLOATS)
        maps = FeatureMaps.of(info)
        vector_info(mean, "mean", maps.channels, info.data_type())
        vector_info(std, "std", maps.channels, info.data_type())

        def build(plan: Plan) -> None:
            x, y = maps.read(plan, input), maps.write(plan, output, element_wise=True)
            vectors = [per_channel(with_rank(tensor.view(), 1)) for tensor in (mean, std)]
            value = (Formula.input(0) - Formula.input(1)) / Formula.input(2)
            plan.add(pointwise, Operand.of(value, x, *vectors, shape=x.shape), Operand(y))

        self._configure(build, {output: maps.result(output, info)}, input=input, mean=mean, std=std)


class GCNormalizationLayer(IGCSimpleFunction):
    """Local response normalisation: across channels, along rows, or over squares."""

    def configure(self, input: GCTensor, output: GCTensor, norm_info: NormalizationLayerInfo) -> None:
        info, norm = info_of(input, "input", FLOATS), require_kind(norm_info, NormalizationLayerInfo, "norm_info")
        maps = FeatureMaps.of(info)
        settings = (norm.axes(), norm.norm_size(), norm.scale_coeff(), norm.beta(), norm.kappa())

        def build(plan: Plan) -> None:
            plan.add(lrn, maps.read(plan, input), Operand(maps.write(plan, output)), *settings)

        self._configure(build, {output: maps.result(output, info)}, input=input)


class GCSoftmaxLayer(IGCSimpleFunction):
    """exp(beta * input), divided by its sum along `axis`. Axis 0 is NumPy's last."""

    def configure(self, input: GCTensor, output: GCTensor, beta: float = 1.0, axis: int = 0) -> None:
        info = info_of(input, "input", REALS)
        shape, logits = info.shape or (1,), real(info) * require_finite(beta, "beta")
        along = numpy_axis(axis, len(shape))
        result = result_info(output, info.shape, info, quantization=spanning(info, 0, 1))

        def build(plan: Plan) -> None:
            src = Operand(plan.read(input, shape), logits)
            plan.add(softmax, src, Operand(plan.write(output, shape), stored(result, Formula.input())), [along])

        self._configure(build, {output: result}, input=input)
