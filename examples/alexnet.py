"""AlexNet as a Stream, with seeded weights: python examples/alexnet.py

The weights of fc6 take 144 MiB, more than OpenGL ES 3.1 promises for one storage block. gcrt splits the layer.
"""

from seeded import demonstrate, seeded

import gcrt
from gcrt import graph as g

RELU = gcrt.ActivationLayerInfo(gcrt.ActivationFunction.RELU)
NORM = gcrt.NormalizationLayerInfo(gcrt.NormType.CROSS_MAP, 5, 0.0001, 0.75)
POOL = gcrt.PoolingLayerInfo(gcrt.PoolingType.MAX, 3, gcrt.DataLayout.NCHW, gcrt.PadStrideInfo(2, 2))


def alexnet(images, parameter=seeded):
    """`images` is (N, 3, 227, 227): BGR, less the means of the training set."""

    def conv(name, size, inputs, outputs, stride=1, pad=0, groups=1):
        weights, bias = parameter(f"{name}_w", outputs, inputs // groups, size, size), parameter(f"{name}_b", outputs)
        info = gcrt.PadStrideInfo(stride, stride, pad, pad)
        return g.ConvolutionLayer(size, size, outputs, weights, bias, info, groups).set_name(name)

    def dense(name, inputs, outputs):
        weights, bias = parameter(f"{name}_w", outputs, inputs), parameter(f"{name}_b", outputs)
        return g.FullyConnectedLayer(outputs, weights, bias).set_name(name)

    s = g.Stream(0, "AlexNet")
    s << g.InputLayer(g.TensorDescriptor(gcrt.TensorShape(227, 227, 3, len(images)), gcrt.DataType.F32), images)
    s << conv("conv1", 11, 3, 96, stride=4) << g.ActivationLayer(RELU)
    s << g.NormalizationLayer(NORM).set_name("norm1") << g.PoolingLayer(POOL).set_name("pool1")
    s << conv("conv2", 5, 96, 256, pad=2, groups=2) << g.ActivationLayer(RELU)
    s << g.NormalizationLayer(NORM).set_name("norm2") << g.PoolingLayer(POOL).set_name("pool2")
    s << conv("conv3", 3, 256, 384, pad=1) << g.ActivationLayer(RELU)
    s << conv("conv4", 3, 384, 384, pad=1, groups=2) << g.ActivationLayer(RELU)
    s << conv("conv5", 3, 384, 256, pad=1, groups=2) << g.ActivationLayer(RELU)
    s << g.PoolingLayer(POOL).set_name("pool5")
    s << dense("fc6", 9216, 4096) << g.ActivationLayer(RELU)
    s << dense("fc7", 4096, 4096) << g.ActivationLayer(RELU)
    return s << dense("fc8", 4096, 1000) << g.SoftmaxLayer().set_name("prob") << g.OutputLayer()


if __name__ == "__main__":
    demonstrate(alexnet, 1, 3, 227, 227)
