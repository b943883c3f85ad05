"""Image classifiers with seeded weights, built with no file at hand."""

import math

import numpy as np

from ..compiler import ops
from ..compiler.builder import Builder
from ..compiler.graph import Graph
from ..compiler.nodes import Tensor, constant
from ..core.sliding import Sliding
from ..core.types import F32, Shape, Spec

_BLOCKS = ((32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (256, 1))  # channels and stride


class Classifier:
    """A builder of a network over feature maps (1, C, H, W), whose weights keep signals from fading or growing."""

    def __init__(self, size: int) -> None:
        self.builder = Builder()
        self.image = self.builder.input("image", Spec((1, 3, size, size), F32))
        self._random = np.random.default_rng(0)

    def convolve(self, x: Tensor, channels: int, window: int, stride: int = 1, groups: int = 1) -> Tensor:
        op = ops.Conv.of((window, window), groups, stride=(stride, stride), pads=(window // 2,) * 4)
        weights = self._weights((channels, x.shape[1] // groups, window, window))
        return self.builder.add(op, x, weights, self._weights((channels,)))

    def relu(self, x: Tensor) -> Tensor:
        return self.builder.map(lambda value: value.apply("max", 0), x)

    def max_pool(self, x: Tensor) -> Tensor:
        return self.builder.add(ops.Pool("max", Sliding.of((3, 3), stride=(2, 2), pads=(1,) * 4)), x)

    def finish(self, x: Tensor, classes: int) -> Graph:
        """Adds a head with one score for each class, and returns the graph."""
        b = self.builder
        channels = x.shape[1]
        features = b.reshape(b.add(ops.Pool("mean", Sliding.of(x.shape[2:])), x), (1, channels))
        scores = b.matmul(features, b.transpose(self._weights((classes, channels)), (1, 0)))
        b.graph.add_output(b.apply("add", scores, self._weights((classes,))))
        return b.graph

    def _weights(self, shape: Shape) -> Tensor:
        spread = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
        return constant(spread * self._random.standard_normal(shape, F32))


def small_network() -> Graph:
    """Returns a network like MobileNet, for an image of 128 x 128."""
    net = Classifier(128)
    x = net.relu(net.convolve(net.image, 16, 3, stride=2))
    for channels, stride in _BLOCKS:
        x = net.relu(net.convolve(x, x.shape[1], 3, stride, groups=x.shape[1]))
        x = net.relu(net.convolve(x, channels, 1))
    return net.finish(x, 100)
