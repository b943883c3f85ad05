"""ACL's GC functions: each checks its arguments, configures kernels, and dispatches them."""

from .arithmetic import (
    GCAbsoluteDifference,
    GCActivationLayer,
    GCArithmeticAddition,
    GCArithmeticSubtraction,
    GCPixelWiseMultiplication,
)
from .concatenation import GCConcatenateLayer, GCDepthConcatenateLayer
from .convolution import (
    GCConvolutionLayer,
    GCConvolutionLayerReshapeWeights,
    GCDepthwiseConvolutionLayer,
    GCDepthwiseConvolutionLayer3x3,
    GCDirectConvolutionLayer,
)
from .dropout import GCDropoutLayer
from .function import IGCSimpleFunction
from .matrices import GCGEMM, GCFullyConnectedLayer, GCGEMMLowpMatrixMultiplyCore
from .movement import (
    GCFillBorder,
    GCFullyConnectedLayerReshapeWeights,
    GCGEMMInterleave4x4,
    GCGEMMTranspose1xW,
    GCTensorShift,
    GCTranspose,
)
from .normalization import GCBatchNormalizationLayer, GCNormalizationLayer, GCNormalizePlanarYUVLayer, GCSoftmaxLayer
from .pooling import GCPoolingLayer
from .quantization import GCDequantizationLayer, GCQuantizationLayer
from .scale import GCScale

__all__ = [
    "GCGEMM",
    "GCAbsoluteDifference",
    "GCActivationLayer",
    "GCArithmeticAddition",
    "GCArithmeticSubtraction",
    "GCBatchNormalizationLayer",
    "GCConcatenateLayer",
    "GCConvolutionLayer",
    "GCConvolutionLayerReshapeWeights",
    "GCDepthConcatenateLayer",
    "GCDepthwiseConvolutionLayer",
    "GCDepthwiseConvolutionLayer3x3",
    "GCDequantizationLayer",
    "GCDirectConvolutionLayer",
    "GCDropoutLayer",
    "GCFillBorder",
    "GCFullyConnectedLayer",
    "GCFullyConnectedLayerReshapeWeights",
    "GCGEMMInterleave4x4",
    "GCGEMMLowpMatrixMultiplyCore",
    "GCGEMMTranspose1xW",
    "GCNormalizationLayer",
    "GCNormalizePlanarYUVLayer",
    "GCPixelWiseMultiplication",
    "GCPoolingLayer",
    "GCQuantizationLayer",
    "GCScale",
    "GCSoftmaxLayer",
    "GCTensorShift",
    "GCTranspose",
    "IGCSimpleFunction",
]
