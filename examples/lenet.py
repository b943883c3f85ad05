"""LeNet-5 as a Stream, with seeded weights: python examples/lenet.py"""

from seeded import demonstrate, seeded

import gcrt
from gcrt import graph as g


def lenet(images, parameter=seeded):
    """`images` is (N, 1, 28, 28)."""
    pool = gcrt.PoolingLayerInfo(gcrt.PoolingType.MAX, 2, gcrt.DataLayout.NCHW, gcrt.PadStrideInfo(2, 2))

    def conv(name, inputs, outputs):
        weights, bias = parameter(f"{name}_w", outputs, inputs, 5, 5), parameter(f"{name}_b", outputs)
        return g.ConvolutionLayer(5, 5, outputs, weights, bias, gcrt.PadStrideInfo(1, 1, 0, 0)).set_name(name)

    def dense(name, inputs, outputs):
        weights, bias = parameter(f"{name}_w", outputs, inputs), parameter(f"{name}_b", outputs)
        return g.FullyConnectedLayer(outputs, weights, bias).set_name(name)

    return (
        g.Stream(0, "LeNet")
        << g.InputLayer(g.TensorDescriptor(gcrt.TensorShape(28, 28, 1, len(images)), gcrt.DataType.F32), images)
        << conv("conv1", 1, 20)
        << g.PoolingLayer(pool).set_name("pool1")
        << conv("conv2", 20, 50)
        << g.PoolingLayer(pool).set_name("pool2")
        << dense("ip1", 800, 500)
        << g.ActivationLayer(gcrt.ActivationLayerInfo(gcrt.ActivationFunction.RELU)).set_name("relu")
        << dense("ip2", 500, 10)
        << g.SoftmaxLayer().set_name("prob")
        << g.OutputLayer()
    )


if __name__ == "__main__":
    demonstrate(lenet, 4, 1, 28, 28)
