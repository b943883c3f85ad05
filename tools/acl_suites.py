"""How each suite of tools/acl_cases.py drives its function. Shapes in the settings are in ACL's order."""

import json
import math
import zlib

import acl_reference as reference
import numpy as np

import gcrt
from gcrt import GCTensor

_SIDES = ("left", "right", "top", "bottom")


class Case:
    """One configuration: its settings, seeded inputs, and the (result, expected) pairs that it has produced."""

    def __init__(self, settings):
        self.settings = settings
        self.pairs = []
        self.dtype = {"F32": np.float32, "F16": np.float16}[settings["dtype"]]
        self.rng = np.random.default_rng(zlib.crc32(json.dumps(settings).encode()))

    def __getitem__(self, key):
        return self.settings[key]

    def get(self, key, default=None):
        return self.settings.get(key, default)

    def values(self, shape, low=-1.0, high=1.0, rank=0):
        shape = (1,) * (rank - len(shape)) + tuple(shape[::-1])
        return (self.rng.random(shape, np.float32) * (high - low) + low).astype(self.dtype, copy=False)

    def layer_values(self):
        return self.values(self["input"], rank=3), self.values(self["weights"], rank=4), self.values(self["biases"])

    def listed_output(self):
        return self.get("output_computed") or self.get("output")

    def geometry(self):
        """Return the PadStrideInfo, and the same settings as arguments for the reference."""
        given = self["pad_stride"]
        stride = given["stride_x"], given["stride_y"]
        pads = [given[f"pad_{side}"] for side in _SIDES]
        info = gcrt.PadStrideInfo(*stride, *pads, gcrt.DimensionRoundingType[given["round"]])
        return info, {"stride": stride, "pads": pads, "ceil": given["round"] == "CEIL"}

    def activated(self, want):
        """Return the ActivationLayerInfo, and `want` with that activation applied."""
        if not (given := self.get("activation")):
            return None, want
        name, a, b = given["function"], given["a"], given["b"]
        return gcrt.ActivationLayerInfo(gcrt.ActivationFunction[name], a, b), reference.activation(want, name, a, b)

    def output(self, want, listed=None, dtype=None):
        """Return an output tensor, filled with a wrong value, that will be compared with `want`.

        `listed` is the shape that ACL's suite gives for the output, if it gives one.
        """
        shape = want.shape if listed is None else tuple(listed[::-1])
        dtype = dtype or self.dtype
        tensor = GCTensor.from_numpy(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 85, dtype))
        self.pairs.append((tensor, want))
        return tensor


def call(function_class, *arguments, **named):
    def tensor(value):
        return GCTensor.from_numpy(value) if isinstance(value, np.ndarray) else value

    function = function_class()
    function.configure(*map(tensor, arguments), **named)
    function.run()


def activation(case: Case) -> None:
    name, a = case["function"], case["a_and_b"]
    x = case.values(case["input"], 0 if name == "SQRT" else -12, 12)
    want = reference.activation(x, name, a, a)
    info = gcrt.ActivationLayerInfo(gcrt.ActivationFunction[name], a, a)
    output = case.output(want)
    if case["in_place"]:
        output.write(x)
        call(gcrt.GCActivationLayer, output, None, info)
    else:
        call(gcrt.GCActivationLayer, x, output, info)


def arithmetic_addition(case: Case) -> None:
    a, b = (case.values(case["input"], -100, 100) for _ in range(2))
    call(gcrt.GCArithmeticAddition, a, b, case.output(reference.wide(a) + b), gcrt.ConvertPolicy[case["policy"]])


def shapes(case: Case) -> None:
    """Run ACL's plain lists of shapes through the functions that have no suite of their own."""
    a, b = (case.values(case["input"]) for _ in range(2))
    call(gcrt.GCPixelWiseMultiplication, a, b, case.output(reference.wide(a) * b / 255), 1 / 255)
    a, b = case.rng.integers(0, 256, (2, *a.shape), np.uint8)
    call(gcrt.GCAbsoluteDifference, a, b, case.output(abs(reference.wide(a) - b), dtype=np.uint8))


def batch_norm(case: Case) -> None:
    x, var = case.values(case["input"], -4, 4), case.values(case["params"], 0, 1)
    mean, beta, gamma = (case.values(case["params"]) for _ in range(3))
    beta = beta if case.get("use_beta", True) else None
    gamma = gamma if case.get("use_gamma", True) else None
    act, want = case.activated(reference.batch_normalization(x, mean, var, beta, gamma, case["epsilon"]))
    call(gcrt.GCBatchNormalizationLayer, x, case.output(want), mean, var, beta, gamma, case["epsilon"], act)


def normalize_planar_yuv(case: Case) -> None:
    x, mean, std = case.values(case["input"]), case.values(case["params"]), case.values(case["params"], 0.1, 1)
    want = (reference.wide(x) - mean[:, None, None]) / std[:, None, None]
    call(gcrt.GCNormalizePlanarYUVLayer, x, case.output(want), mean, std)


def normalization(case: Case) -> None:
    x = case.values(case["input"], rank=3)
    settings = [case[key] for key in ("norm_size", "alpha", "beta", "kappa")]
    want = reference.normalization(x, case["norm_type"], *settings, case["is_scaled"])
    info = gcrt.NormalizationLayerInfo(gcrt.NormType[case["norm_type"]], *settings, case["is_scaled"])
    call(gcrt.GCNormalizationLayer, x, case.output(want), info)


def softmax(case: Case) -> None:
    x = case.values(case["input"], -10, 10)
    want = reference.softmax(x, case["beta"], -1 - case["axis"])
    call(gcrt.GCSoftmaxLayer, x, case.output(want, case.listed_output()), case["beta"], case["axis"])


def convolution(case: Case) -> None:
    x, weights, biases = case.layer_values()
    info, geometry = case.geometry()
    dilation = tuple(case["dilation"])
    act, want = case.activated(reference.convolution(x, weights, biases, dilation=dilation, **geometry))
    output = case.output(want, case.listed_output())
    call(gcrt.GCConvolutionLayer, x, weights, biases, output, info, None, dilation, act, case["num_groups_computed"])


def direct_convolution(case: Case) -> None:
    """With a second output listed, the convolution is applied twice, around a GCTensorShift."""
    x, weights, biases = case.layer_values()
    info, geometry = case.geometry()
    act, want = case.activated(reference.convolution(x, weights, biases, **geometry))
    output = case.output(want, case.listed_output())
    call(gcrt.GCDirectConvolutionLayer, x, weights, biases, output, info, act)
    if second := case.get("second_output_computed"):
        want = reference.convolution(output.numpy(), weights, biases, **geometry)
        call(gcrt.GCTensorShift, output)
        call(gcrt.GCDirectConvolutionLayer, output, weights, biases, case.output(want, second), info)


def depthwise(case: Case) -> None:
    x = case.values(case["input"], rank=3)
    multiplier = case.get("depth_multiplier", 1)
    channels = x.shape[-3] * multiplier
    weights = case.values([*case["kernel"], channels])
    biases = case.values([channels])
    info, geometry = case.geometry()
    dilation = tuple(case["dilation"])
    listed = case.listed_output()
    want = reference.convolution(x, weights[:, None], biases, dilation=dilation, **geometry)
    output = case.output(want, [*listed[:2], channels, *listed[3:]])
    function = gcrt.GCDepthwiseConvolutionLayer3x3 if case["kernel"] == [3, 3] else gcrt.GCDepthwiseConvolutionLayer
    call(function, x, weights, biases, output, info, multiplier, None, dilation)


def gemm(case: Case) -> None:
    a, b, c = (case.values(case[name]) for name in "abc")
    want = case["alpha"] * (reference.wide(a) @ reference.wide(b)) + case["beta"] * reference.wide(c)
    call(gcrt.GCGEMM, a, b, c, case.output(want, case.listed_output()), case["alpha"], case["beta"])


def fully_connected(case: Case) -> None:
    x, weights, biases = (case.values(case[name]) for name in ("input", "weights", "biases"))
    want = reference.wide(x).reshape(-1, weights.shape[1]) @ reference.wide(weights).T + biases
    info = gcrt.FullyConnectedLayerInfo(
        transpose_weights=case.get("transpose_weights", True),
        are_weights_reshaped=case.get("are_weights_reshaped", False),
    )
    weights = weights if info.transpose_weights and not info.are_weights_reshaped else weights.T
    call(gcrt.GCFullyConnectedLayer, x, weights, biases, case.output(want, case.listed_output()), info)


def pooling(case: Case) -> None:
    x = case.values(case["input"])
    kind, exclude = case["pool_type"], case["exclude_padding"]
    size = tuple(np.broadcast_to(case["pool_size"], 2).tolist())
    info, geometry = case.geometry()
    output = case.output(reference.pooling(x, kind, size, exclude_padding=exclude, **geometry), case.listed_output())
    layer = gcrt.PoolingLayerInfo(gcrt.PoolingType[kind], size, gcrt.DataLayout.NCHW, info, exclude)
    call(gcrt.GCPoolingLayer, x, output, layer)


def global_pooling(case: Case) -> None:
    x, kind = case.values(case["input"]), case["pool_type"]
    output = case.output(reference.pooling(x, kind, case["input"][:2]))
    call(gcrt.GCPoolingLayer, x, output, gcrt.PoolingLayerInfo(gcrt.PoolingType[kind], gcrt.DataLayout.NCHW))


def scale(case: Case) -> None:
    """Where no output is listed, the factors are drawn from [0.25, 3), as in ACL's suite."""
    x = case.values(case["input"], -5, 5)
    drawn = case.rng.uniform(0.25, 3, 2) * case["input"][:2]
    width, height = (case.listed_output() or np.maximum(drawn, 1).astype(int))[:2]
    want = reference.nearest_neighbour(x, height, width, case["sampling_policy"] == "CENTER")
    info = gcrt.ScaleKernelInfo(
        gcrt.InterpolationPolicy[case["interpolation"]],
        gcrt.BorderMode[case["border_mode"]],
        sampling_policy=gcrt.SamplingPolicy[case["sampling_policy"]],
        align_corners=case.get("align_corners", False),
    )
    call(gcrt.GCScale, x, case.output(want, case.listed_output()), info)


def concatenate(case: Case) -> None:
    """Join two to eight inputs, each up to three elements longer along the axis than the listed shape."""
    axis, shape = case["axis"], case["input"]
    lengths = shape[axis] + case.rng.integers(0, 4, case.rng.integers(2, 9))
    parts = [case.values([*shape[:axis], length, *shape[axis + 1 :]], -100, 100) for length in lengths]
    output = case.output(np.concatenate(parts, -1 - axis))
    call(gcrt.GCConcatenateLayer, [GCTensor.from_numpy(part) for part in parts], output, axis)


def dropout(case: Case) -> None:
    """A forward mask is read back. It must hold only 0 and 1, with a share of zeros within five deviations."""
    x, ratio = case.values(case["input"]), case["ratio"]
    drawn = np.full(x.shape, np.nan) if case["forward"] else case.rng.random(x.shape) > ratio
    mask, output = GCTensor.from_numpy(drawn.astype(x.dtype)), GCTensor()
    call(gcrt.GCDropoutLayer, x, mask, output, ratio, case["forward"], seed=1)
    kept = mask.numpy() == 1
    plausible = abs(1 - kept.mean() - ratio) <= 5 * math.sqrt(ratio * (1 - ratio) / x.size)
    case.pairs += [(mask, kept if plausible else ~kept), (output, reference.wide(x) * kept / (1 - ratio))]


def transpose(case: Case) -> None:
    x = case.values(case["input"], -100, 100)
    call(gcrt.GCTranspose, x, case.output(x.swapaxes(-1, -2)))


SUITES = {
    "activation": activation,
    "arithmetic_addition": arithmetic_addition,
    "shapes": shapes,
    "batch_norm": batch_norm,
    "batch_norm_f16": batch_norm,
    "batch_norm_f32": batch_norm,
    "normalize_planar_yuv": normalize_planar_yuv,
    "normalization": normalization,
    "softmax": softmax,
    "convolution": convolution,
    "direct_convolution": direct_convolution,
    "direct_convolution_tensor_shift": direct_convolution,
    "depthwise": depthwise,
    "gemm": gemm,
    "fully_connected": fully_connected,
    "pooling": pooling,
    "global_pooling": global_pooling,
    "scale": scale,
    "concatenate": concatenate,
    "dropout": dropout,
    "transpose": transpose,
}


def run(suite: str, settings: dict) -> list[tuple[np.ndarray, np.ndarray]]:
    """Run one configuration, and return its pairs of (result, expected) arrays."""
    case = Case(settings)
    SUITES[suite](case)
    return [(tensor.numpy(), want) for tensor, want in case.pairs]
