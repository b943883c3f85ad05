"""MobileNet v1 as a Stream, with seeded weights: python examples/mobilenet_v1.py"""

from seeded import demonstrate, seeded

import gcrt
from gcrt import graph as g

RELU6 = gcrt.ActivationLayerInfo(gcrt.ActivationFunction.BOUNDED_RELU, 6)
PADDING = {1: gcrt.PadStrideInfo(1, 1, 1, 1), 2: gcrt.PadStrideInfo(2, 2, 0, 1, 0, 1)}  # of a 3x3 window, by stride
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


def mobilenet_v1(images, parameter=seeded, width=1.0):
    """`images` is (N, 3, 224, 224), or (N, 3, 160, 160) at a `width` of 0.75: RGB from -1 to 1."""
    s = g.Stream(0, "MobileNet v1")

    def add_normalized(name, layer, channels):
        statistics = (parameter(f"{name}_{part}", channels) for part in ("mean", "var", "gamma", "beta"))
        s << layer.set_name(name) << g.BatchNormalizationLayer(*statistics, 0.001).set_name(f"{name}_norm")
        s << g.ActivationLayer(RELU6).set_name(f"{name}_relu6")

    s << g.InputLayer(g.TensorDescriptor(images.shape, gcrt.DataType.F32), images)
    channels = int(32 * width)
    weights = parameter("Conv2d_0_w", channels, 3, 3, 3)
    add_normalized("Conv2d_0", g.ConvolutionLayer(3, 3, channels, weights, None, PADDING[2]), channels)
    for number, (full_width, stride) in enumerate(BLOCKS, 1):
        name = f"Conv2d_{number}_depthwise"
        weights = parameter(f"{name}_w", channels, 3, 3)
        add_normalized(name, g.DepthwiseConvolutionLayer(3, 3, weights, None, PADDING[stride]), channels)
        name, inputs, channels = f"Conv2d_{number}_pointwise", channels, int(full_width * width)
        weights = parameter(f"{name}_w", channels, inputs, 1, 1)
        add_normalized(name, g.ConvolutionLayer(1, 1, channels, weights, None, gcrt.PadStrideInfo()), channels)
    s << g.PoolingLayer(gcrt.PoolingLayerInfo(gcrt.PoolingType.AVG, gcrt.DataLayout.NCHW)).set_name("pool")
    weights, bias = parameter("Logits_w", 1001, channels, 1, 1), parameter("Logits_b", 1001)
    s << g.ConvolutionLayer(1, 1, 1001, weights, bias, gcrt.PadStrideInfo()).set_name("Logits")
    return s << g.ReshapeLayer(gcrt.TensorShape(1001, len(images))) << g.SoftmaxLayer() << g.OutputLayer()


if __name__ == "__main__":
    demonstrate(mobilenet_v1, 1, 3, 224, 224)
