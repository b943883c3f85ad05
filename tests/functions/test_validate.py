"""`validate` and `configure` refuse the same arguments, with a message that names the fault."""

import re
import subprocess
import sys

import pytest
from functions.harness import act

import gcrt
import gcrt.functions
from gcrt import DataLayout, DataType, GCTensor, PadStrideInfo, QuantizationInfo, TensorInfo

NONE, PLAIN = TensorInfo(), PadStrideInfo()
WRAP, NEAREST = gcrt.ConvertPolicy.WRAP, gcrt.InterpolationPolicy.NEAREST_NEIGHBOR


def f32(*shape, layout=DataLayout.NCHW):
    return TensorInfo(shape, 1, DataType.F32, layout)


def typed(name, *shape, scale=()):
    return TensorInfo(shape, 1, DataType[name], QuantizationInfo(scale))


def codes(*shape):
    return typed("QASYMM8", *shape, scale=0.5)


def pool(size, *geometry, layout=DataLayout.NCHW):
    return gcrt.PoolingLayerInfo(gcrt.PoolingType.MAX, size, layout, PadStrideInfo(*geometry))


X, W = f32(4, 5, 5), f32(6, 4, 3, 3)
MISTAKES = [
    (gcrt.GCConcatenateLayer, [[f32(2), f32(2)], NONE, 1.0], "axis is 1.0"),
    (gcrt.GCReductionOperation, [f32(2), NONE, 1.0, gcrt.ReductionOperation.SUM], "axis is 1.0"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), f32(3), NONE], "do not broadcast"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), typed("F16", 2), NONE], "input2 is F16; make it F32"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), f32(2), f32(3)], "the output has shape (3,), not (2,)"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), f32(2), typed("F16", 2)], "the output is F16"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), NONE, NONE], "input2 has no shape"),
    (gcrt.GCPixelWiseMultiplication, [f32(2), [1.0, 2.0], NONE], "input2 must be a GCTensor"),
    *(
        (gcrt.GCPixelWiseMultiplication, [f32(2), f32(2), NONE, scale], "positive and finite")
        for scale in (0, -1, float("nan"), 1e39, "2")
    ),
    (gcrt.GCArithmeticAddition, [f32(2), f32(2), NONE, "WRAP"], "such as ConvertPolicy.WRAP"),
    (gcrt.GCArithmeticAddition, [typed("U8", 2), typed("U8", 2), NONE, WRAP, act("RELU")], "act_info needs"),
    (gcrt.GCArithmeticAddition, [codes(2), codes(2), codes(2), WRAP], "cannot wrap"),
    (gcrt.GCArithmeticAddition, [codes(2), codes(2), NONE], "set_quantization_info"),
    (gcrt.GCActivationLayer, [X, NONE, gcrt.ActivationFunction.RELU], "ActivationLayerInfo"),
    (gcrt.GCBatchNormalizationLayer, [X, NONE, f32(4), f32(5)], "var has shape (5,)"),
    (gcrt.GCBatchNormalizationLayer, [X, NONE, f32(4), f32(4), None, None, -1], "epsilon is -1"),
    (gcrt.GCConcatenateLayer, [[f32(2, 3), f32(3, 4)], NONE, 0], "may differ only along axis 0"),
    (gcrt.GCConcatenateLayer, [[X, X], NONE, 6], "axis is 6"),
    (gcrt.GCConcatenateLayer, [[], NONE, 0], "list of tensors"),
    (gcrt.GCDepthConcatenateLayer, [[X, f32(1, 4, 5)], NONE], "even numbers"),
    (gcrt.GCConvolutionLayer, [X, f32(6, 3, 3, 3), None, NONE, PLAIN], "of 4 channels"),
    (gcrt.GCConvolutionLayer, [X, W, f32(5), NONE, PLAIN], "biases has shape (5,)"),
    (gcrt.GCConvolutionLayer, [X, W, None, NONE, PLAIN, None, (0, 1)], "dilation is 0"),
    (gcrt.GCConvolutionLayer, [X, W, None, NONE, PLAIN, None, (1, 1), None, 0], "num_groups is 0"),
    (gcrt.GCConvolutionLayer, [X, W, None, NONE, PLAIN, gcrt.WeightsInfo(False, 5, 5, 6)], "does not describe"),
    (gcrt.GCConvolutionLayer, [X, W, None, NONE, PLAIN, gcrt.WeightsInfo(True, 3, 3, 6)], "at most 2 axes"),
    (gcrt.GCConvolutionLayer, [f32(5, 5, 3, layout=DataLayout.NHWC), f32(2, 3, 3, 3), None, NONE, PLAIN], "one layout"),
    (gcrt.GCDirectConvolutionLayer, [codes(4, 5, 5), codes(6, 4, 1, 1), f32(6), codes(6, 5, 5), PLAIN], "make it S32"),
    (gcrt.GCDepthwiseConvolutionLayer3x3, [X, f32(4, 3, 3), None, NONE, PLAIN, 2], "need 8"),
    (gcrt.GCDropoutLayer, [X, NONE, NONE, 1.0, True], "ratio is 1.0"),
    (gcrt.GCDropoutLayer, [X, NONE, NONE, 0.5, False], "mask has no shape"),
    (gcrt.GCFillBorder, [typed("U8", 2, 2), 1, gcrt.BorderMode.CONSTANT, 300], "cannot hold"),
    (gcrt.GCFullyConnectedLayer, [f32(2, 7), f32(7, 3), None, NONE], "transpose_weights=False"),
    (gcrt.GCGEMM, [f32(2, 3), f32(4, 5), None, NONE], "cannot multiply"),
    (gcrt.GCGEMM, [f32(1, 3), f32(3, 5), f32(2, 5), NONE, 1, 1], "larger than the product"),
    (gcrt.GCGEMM, [f32(2, 3), f32(3, 5), None, NONE, 1, 0, gcrt.GEMMInfo(True)], "pass them plain"),
    (gcrt.GCNormalizationLayer, [X, NONE, gcrt.NormalizationLayerInfo(gcrt.NormType.CROSS_MAP, 4)], "must be odd"),
    (gcrt.GCPoolingLayer, [X, NONE, pool(2, 1, 1, 2, 2)], "smaller than the window"),
    (gcrt.GCPoolingLayer, [X, NONE, pool(2), NONE], "indices=None"),
    (gcrt.GCPoolingLayer, [f32(4, 4, 4, layout=DataLayout.NHWC), NONE, pool(2)], "make them agree"),
    (gcrt.GCQuantizationLayer, [X, NONE], "describe it first"),
    (gcrt.GCQuantizationLayer, [X, typed("QASYMM8", 4, 5, 5, scale=0)], "positive, finite scale"),
    (gcrt.GCDequantizationLayer, [typed("QSYMM8_PER_CHANNEL", 3, 4, scale=[1, 2]), NONE], "one for each channel"),
    (gcrt.GCDequantizationLayer, [typed("QSYMM8_PER_CHANNEL", 2, 2, 3, 3, scale=[1, 2]), NONE], "axis="),
    (gcrt.GCScale, [X, NONE, gcrt.ScaleKernelInfo(NEAREST)], "sets the new size"),
    (gcrt.GCScale, [X, f32(3, 9, 9), gcrt.ScaleKernelInfo(NEAREST)], "not (4, 9, 9)"),
    (gcrt.GCScale, [X, X, gcrt.ScaleKernelInfo(NEAREST, align_corners=True)], "TOP_LEFT"),
    (gcrt.GCSoftmaxLayer, [X, NONE, 1, 3], "axis is 3"),
    (gcrt.GCSoftmaxLayer, [X, NONE, float("inf")], "beta is inf"),
    (gcrt.GCTranspose, [codes(2, 2), typed("QASYMM8", 2, 2, scale=1)], "make them equal"),
]


def tensor_for(value):
    if not isinstance(value, TensorInfo):
        return list(map(tensor_for, value)) if isinstance(value, list) else value
    tensor = GCTensor()
    tensor.allocator().init(value)
    return tensor


@pytest.mark.parametrize(
    ("function", "arguments", "message"), MISTAKES, ids=[f"{f.__name__}: {m}" for f, _, m in MISTAKES]
)
def test_refused(function, arguments, message):
    status = function.validate(*arguments)
    assert not status
    assert status.error_code() is gcrt.ErrorCode.RUNTIME_ERROR
    assert message in status.error_description()
    with pytest.raises(gcrt.GCError, match=re.escape(message)):
        function().configure(*map(tensor_for, arguments))
    assert not NONE.initialized


@pytest.mark.parametrize("name", [name for name in gcrt.__all__ if hasattr(getattr(gcrt, name), "configure_kernel")])
def test_a_function_does_not_run_unconfigured(name):
    with pytest.raises(gcrt.InvalidArgumentError, match=f"{name} is not configured"):
        getattr(gcrt, name)().run()


def test_validate_opens_no_context():
    script = """if True:
        import sys, gcrt
        x, w = (gcrt.TensorInfo(gcrt.TensorShape(*dims), 1, gcrt.DataType.F32) for dims in ((5, 5, 4), (3, 3, 4, 6)))
        assert gcrt.GCConvolutionLayer.validate(x, w, None, gcrt.TensorInfo(), conv_info=gcrt.PadStrideInfo())
        assert not {"moderngl", "onnx", "tflite"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
