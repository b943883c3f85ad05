"""Graphs of operators: building, optimising and running them."""

from ..acl.layer_info import ConvolutionMethod
from ..compiled.config import GraphConfig
from ..compiler.graph import Edge, Graph
from ..compiler.nodes import Node, Tensor
from .backends.backend import Executable, IDeviceBackend, Target
from .backends.gc_backend import GCDeviceBackend
from .backends.reference import ReferenceDeviceBackend
from .backends.registry import BackendRegistrar, BackendRegistry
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
