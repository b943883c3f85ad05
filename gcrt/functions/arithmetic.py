"""Element-wise functions of two tensors."""

import numbers

import numpy as np

from ..core.errors import Status, require
from ..core.formula import Formula
from ..core.tensor_info import TensorInfo
from ..core.types import Spec, broadcast_shapes
from ..kernels.operand import Operand
from ..kernels.pointwise import pointwise
from ..runtime.kernel import GCKernel
from ..runtime.tensor import GCTensor
from .function import IGCSimpleFunction, check_output, infos, init_output, status_of


class GCPixelWiseMultiplication(IGCSimpleFunction):
    """output = input1 * input2 * scale. The inputs broadcast, and the output may be one of them."""

    def configure(self, input1: GCTensor, input2: GCTensor, output: GCTensor, scale: float = 1.0) -> None:
        spec = self._check(*infos(input1=input1, input2=input2, output=output), scale=scale)
        init_output(output, spec, input1.info().data_layout())
        formula = Formula.input(0) * Formula.input(1) * scale

        def build() -> list[GCKernel]:
            product = Operand.of(formula, input1.view(), input2.view(), shape=spec.shape)
            return pointwise(self.scheduler.device, product, Operand(output.view()))

        self._configure(build, [input1, input2], [output])

    @classmethod
    def validate(cls, input1: TensorInfo, input2: TensorInfo, output: TensorInfo, scale: float = 1.0) -> Status:
        return status_of(lambda: cls._check(input1, input2, output, scale=scale))

    @staticmethod
    def _check(*tensors: TensorInfo, scale: float) -> Spec:
        a, b = tensors[0].spec, tensors[1].spec
        require(
            a.dtype == b.dtype and a.dtype.kind == "f",
            f"the inputs are {a.dtype} and {b.dtype}; make both float32 or both float16",
        )
        limits = np.finfo(np.float32)
        require(
            isinstance(scale, numbers.Real) and float(limits.tiny) <= scale <= float(limits.max),
            f"scale is {scale!r}; it must be positive and finite in float32",
        )
        spec = Spec(broadcast_shapes([a.shape, b.shape]), a.dtype)
        check_output(tensors[2], spec)
        return spec
