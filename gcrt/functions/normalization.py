"""Normalisation by channel, by neighbourhood, and softmax."""

from ..acl.activation_info import ActivationLayerInfo
from ..acl.encodings import after_softmax
from ..acl.layer_info import NormalizationLayerInfo
from ..core.errors import require
from ..core.types import require_finite, require_kind
from ..layers import elementwise, normalization
from ..layers.coded import Coded
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, REALS, activation, at_least, encoding, numpy_axis, result_info
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction


class GCBatchNormalizationLayer(IGCSimpleFunction):
    """A function that computes `output = act(gamma * (input - mean) / sqrt(var + epsilon) + beta)` on float maps."""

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
        """Set the tensors.

        `mean`, `var`, `beta` and `gamma` have one value for each channel. Without `beta` and `gamma`, they count as 0
        and 1. If `output` is None, the input is overwritten.
        """
        b = self._builder()
        x = b.read(input, "input", FLOATS)
        maps = FeatureMaps.of(input.info())
        require(require_finite(epsilon, "epsilon") >= 0, f"epsilon is {epsilon}; it must not be negative")
        data_type = input.info().data_type()
        means = b.read_vector(mean, "mean", maps.channels, data_type)
        variances = b.read_vector(var, "var", maps.channels, data_type)
        betas = None if beta is None else b.read_vector(beta, "beta", maps.channels, data_type)
        gammas = None if gamma is None else b.read_vector(gamma, "gamma", maps.channels, data_type)

        x = maps.with_four_axes(b, x)
        y = normalization.batch_norm(b, x, means, variances, gammas, betas, epsilon, maps.channel_axis)
        y = elementwise.activate(b, Coded(y), activation(act_info), None)
        output = input if output is None else output
        b.write(output, maps.result_info(output), maps.with_own_axes(b, y))
        self._configure(b)


class GCNormalizePlanarYUVLayer(IGCSimpleFunction):
    """A function that computes `output = (input - mean) / std` on float feature maps of any number of channels."""

    def configure(self, input: GCTensor, output: GCTensor, mean: GCTensor, std: GCTensor) -> None:
        """Set the tensors. `mean` and `std` have one value for each channel."""
        b = self._builder()
        x = b.read(input, "input", FLOATS)
        maps = FeatureMaps.of(input.info())
        data_type = input.info().data_type()
        means = b.read_vector(mean, "mean", maps.channels, data_type, is_parameter=False)
        deviations = b.read_vector(std, "std", maps.channels, data_type, is_parameter=False)
        y = normalization.standardize(b, maps.with_four_axes(b, x).tensor, means, deviations, maps.channel_axis)
        b.write(output, maps.result_info(output), maps.with_own_axes(b, y))
        self._configure(b)


class GCNormalizationLayer(IGCSimpleFunction):
    """A function for local response normalisation of float feature maps.

    `NormalizationLayerInfo` gives the formula. Unlike in ACL, `IN_MAP_2D` runs.
    """

    def configure(self, input: GCTensor, output: GCTensor, norm_info: NormalizationLayerInfo) -> None:
        """Set the tensors and the normalisation, whose `norm_size` must be odd."""
        b = self._builder()
        x = b.read(input, "input", FLOATS)
        maps = FeatureMaps.of(input.info())
        lrn = require_kind(norm_info, NormalizationLayerInfo, "norm_info").as_operator(maps.channels_last)
        y = normalization.local_response_norm(b, lrn, maps.with_four_axes(b, x))
        b.write(output, maps.result_info(output), maps.with_own_axes(b, y))
        self._configure(b)


class GCSoftmaxLayer(IGCSimpleFunction):
    """A function that divides `exp(beta * input)` by its sum along an axis.

    It takes float and quantized tensors, and computes in float32. The codes of an output with no quantization are
    spread from 0 to 1.
    """

    def configure(self, input: GCTensor, output: GCTensor, beta: float = 1.0, axis: int = 0) -> None:
        """Set the tensors. Any finite `beta` and any `axis` run; axis 0 is NumPy's last."""
        b = self._builder()
        x = b.read(input, "input", REALS)
        x = x._replace(tensor=b.reshape(x.tensor, at_least(1, input.shape)))
        along = numpy_axis(axis, x.tensor.rank)
        result = result_info(output, input.info(), quantization=after_softmax(input.info().data_type()))
        y = normalization.softmax(b, x, [along], require_finite(beta, "beta"), encoding(result))
        b.write(output, result, b.reshape(y, input.shape))
        self._configure(b)
