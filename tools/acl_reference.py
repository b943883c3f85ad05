"""ACL's layers as float64 NumPy formulas over (..., C, H, W) arrays. They share no code with gcrt.

Pairs are (x, y), and padding is (left, right, top, bottom).
"""

import math

import numpy as np


def wide(array):
    return np.asarray(array, np.float64)


def activation(x, name, a=0.0, b=0.0):
    x = wide(x)
    with np.errstate(all="ignore"):
        return {
            "LOGISTIC": lambda: 1 / (1 + np.exp(-x)),
            "TANH": lambda: a * np.tanh(b * x),
            "RELU": lambda: np.maximum(0, x),
            "BOUNDED_RELU": lambda: np.minimum(a, np.maximum(0, x)),
            "LU_BOUNDED_RELU": lambda: np.minimum(a, np.maximum(b, x)),
            "LEAKY_RELU": lambda: np.where(x > 0, x, a * x),
            "SOFT_RELU": lambda: np.logaddexp(0, x),
            "ELU": lambda: np.where(x >= 0, x, a * np.expm1(x)),
            "ABS": lambda: abs(x),
            "SQUARE": lambda: x * x,
            "SQRT": lambda: np.sqrt(x),
            "LINEAR": lambda: a * x + b,
            "IDENTITY": lambda: x,
            "HARD_SWISH": lambda: x * np.clip(x + 3, 0, 6) / 6,
        }[name]()


def window_starts(size, span, stride, before, after, ceil):
    count = max(1, (math.ceil if ceil else math.floor)((size + before + after - span) / stride) + 1)
    if ceil and count > 1 and (count - 1) * stride >= size + before:
        count -= 1
    return np.arange(count) * stride - before


def taps(x, window, stride, pads, dilation=(1, 1), ceil=False, fill=0.0):
    """Yield each tap (j, i) of the window, with the element that lies under it at every output."""
    spans = [d * (k - 1) + 1 for k, d in zip(window, dilation)]
    columns = len(window_starts(x.shape[-1], spans[0], stride[0], *pads[:2], ceil))
    rows = len(window_starts(x.shape[-2], spans[1], stride[1], *pads[2:], ceil))
    margins = [(pads[2], pads[3] + spans[1] + stride[1]), (pads[0], pads[1] + spans[0] + stride[0])]
    padded = np.pad(wide(x), [(0, 0)] * (x.ndim - 2) + margins, constant_values=fill)
    for j, i in np.ndindex(window[1], window[0]):
        yield (j, i), padded[..., j * dilation[1] :: stride[1], i * dilation[0] :: stride[0]][..., :rows, :columns]


def convolution(x, weights, biases, stride=(1, 1), pads=(0, 0, 0, 0), dilation=(1, 1), ceil=False):
    """The number of groups follows from the shapes."""
    outputs, inputs, height, width = weights.shape
    groups, total = x.shape[-3] // inputs, 0
    bank = wide(weights).reshape(groups, outputs // groups, inputs, height, width)
    for (j, i), under in taps(x, (width, height), stride, pads, dilation, ceil):
        total = total + np.ascontiguousarray(bank[..., j, i]) @ under.reshape(*x.shape[:-3], groups, inputs, -1)
    total = total.reshape(*x.shape[:-3], outputs, *under.shape[-2:])
    return total if biases is None else total + wide(biases)[:, None, None]


def pooling(x, kind, window, stride=(1, 1), pads=(0, 0, 0, 0), exclude_padding=False, ceil=False):
    """Pool one axis at a time, which is right for both a maximum and a sum."""
    result = wide(x) ** (2 if kind == "L2" else 1)
    combine, fill = (np.maximum, -np.inf) if kind == "MAX" else (np.add, 0)
    for k, step, (before, after) in zip(window, stride, (pads[:2], pads[2:])):
        size = result.shape[-1]
        starts = window_starts(size, k, step, before, after, ceil)
        padded = np.pad(result, [(0, 0)] * (x.ndim - 1) + [(before, after + k + step)], constant_values=fill)
        result = combine.reduce(padded[..., starts[:, None] + before + np.arange(k)], axis=-1)
        if kind != "MAX" and exclude_padding:
            result = result / (np.minimum(starts + k, size) - np.maximum(starts, 0))
        elif kind != "MAX":
            result = result / (np.minimum(starts + k, size + after) - starts)
        result = result.swapaxes(-1, -2)
    return np.sqrt(result) if kind == "L2" else result


def batch_normalization(x, mean, var, beta, gamma, epsilon):
    beta, gamma = 0 if beta is None else beta, 1 if gamma is None else gamma
    mean, var, beta, gamma = (wide(vector).reshape(-1, 1, 1) for vector in (mean, var, beta, gamma))
    return gamma * (wide(x) - mean) / np.sqrt(var + epsilon) + beta


def normalization(x, kind, size, alpha, beta, kappa, is_scaled):
    axes = {"CROSS_MAP": [-3], "IN_MAP_1D": [-1], "IN_MAP_2D": [-2, -1]}[kind]
    total = wide(x) ** 2
    for axis in axes:
        near = abs(np.subtract.outer(*[np.arange(x.shape[axis])] * 2)) <= size // 2
        total = np.moveaxis(np.moveaxis(total, axis, -1) @ near, -1, axis)
    return wide(x) / (kappa + (alpha / size ** len(axes) if is_scaled else alpha) * total) ** beta


def softmax(x, beta=1.0, axis=-1):
    logits = beta * wide(x)
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def nearest_neighbour(x, height, width, centred):
    for axis, count in ((-2, height), (-1, width)):
        ratio = np.float32(x.shape[axis]) / np.float32(count)
        positions = (np.arange(count, dtype=np.float32) + np.float32(0.5 * centred)) * ratio
        x = x.take(np.minimum(positions.astype(int), x.shape[axis] - 1), axis)
    return x
