"""Graphs of operators: building, optimising and running them."""

from ..acl.layer_info import ConvolutionMethod
from ..compiled.config import GraphConfig
from ..compiler.graph import Edge, Graph
from ..compiler.nodes import Node, Tensor
from .backends import (
    BackendRegistrar,
    BackendRegistry,
    Executable,
    GCDeviceBackend,
    IDeviceBackend,
    ReferenceDeviceBackend,
    Target,
)
from .layers import (
    ActivationLayer,
    BatchNormalizationLayer,
    BranchLayer,
    BranchMergeMethod,
    ConvolutionLayer,
    DepthwiseConvolutionLayer,
    FlattenLayer,
    FullyConnectedLayer,
    InputLayer,
    NormalizationLayer,
    OutputLayer,
    PoolingLayer,
    ReshapeLayer,
    ScaleLayer,
    SoftmaxLayer,
    TensorDescriptor,
)
from .stream import DepthwiseConvolutionMethod, FastMathHint, ILayer, Stream, SubStream

__all__ = [
    "ActivationLayer",
    "BackendRegistrar",
    "BackendRegistry",
    "BatchNormalizationLayer",
    "BranchLayer",
    "BranchMergeMethod",
    "ConvolutionLayer",
    "ConvolutionMethod",
    "DepthwiseConvolutionLayer",
    "DepthwiseConvolutionMethod",
    "Edge",
    "Executable",
    "FastMathHint",
    "FlattenLayer",
    "FullyConnectedLayer",
    "GCDeviceBackend",
    "Graph",
    "GraphConfig",
    "IDeviceBackend",
    "ILayer",
    "InputLayer",
    "Node",
    "NormalizationLayer",
    "OutputLayer",
    "PoolingLayer",
    "ReferenceDeviceBackend",
    "ReshapeLayer",
    "ScaleLayer",
    "SoftmaxLayer",
    "Stream",
    "SubStream",
    "Target",
    "Tensor",
    "TensorDescriptor",
]
