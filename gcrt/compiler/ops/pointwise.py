"""Element-wise formulas, alone or fused into another operator's store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.elementwise import Operation
from ...core.formula import Formula
from ...core.layout import Layout
from ...core.types import Shape, Spec, broadcast_shapes, computed_type
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.pointwise import pointwise
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import Conv
from .op import Example, Op, like_input, sample


@dataclass(frozen=True)
class Pointwise(Op):
    """An element-wise `formula` over the inputs, which broadcast."""

    formula: Formula

    sliced_axis = like_input

    def __str__(self) -> str:
        return str(self.formula)

    def is_just(self, *rows: Operation) -> bool:
        operands = {arg.value if arg.op == "input" else None for arg in self.formula.args}
        return self.formula.op in rows and operands == {0, 1}

    def infer(self, *inputs: Spec) -> Spec:
        return Spec(broadcast_shapes(spec.shape for spec in inputs), self.formula.dtype)

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.formula.evaluate(*inputs), broadcast_shapes(x.shape for x in inputs))

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return pointwise(device, Operand.of(self.formula, *inputs, shape=outputs[0].shape), outputs[0])

    @classmethod
    def examples(cls) -> Iterator[Example]:
        for dtype in (np.dtype(name) for name in ("float32", "float16", "int32", "int16", "int8", "uint8")):
            a, b = Formula.input(0, dtype), Formula.input(1, dtype)
            yield Example(cls(a * b + 3), [sample(2, 5, 3, dtype=dtype), sample(5, 1, dtype=dtype)])
        x, y = Formula.input(0), Formula.input(1)
        yield Example(cls(x.apply("tanh") * y.apply("sigmoid")), [sample(3, 8), sample(8)], [1])
        yield Example(cls(x.apply("less", y)), [sample(7, 1), sample(1, 9)])
        yield Example(cls(-x), [sample()])


@dataclass(frozen=True)
class Fused(Op):
    """An `op` on the first `arity` inputs, and then `formula` over its result (input 0) and the remaining inputs."""

    op: Op
    arity: int
    formula: Formula

    def __str__(self) -> str:
        return f"{self.op}+{self.formula}"

    @property
    def core(self) -> Op:
        return self.op.core

    def infer(self, *inputs: Spec) -> Spec:
        result = self.op.infer(*inputs[: self.arity])
        assert isinstance(result, Spec)
        return Spec(result.shape, self.formula.dtype)

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        own = inputs[: self.arity]
        spec = self.op.infer(*(Spec(x.shape, x.dtype) for x in own))
        assert isinstance(spec, Spec)
        result = np.asarray(self.op.reference(*own)).astype(computed_type(spec.dtype)).reshape(spec.shape)
        return Pointwise(self.formula).reference(result, *inputs[self.arity :])

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return self.op.lower(device, inputs[: self.arity], [self.destination(inputs, outputs[0])])

    def destination(self, inputs: Sequence[View], output: Operand) -> Operand:
        """Return the operand through which `op` stores."""
        return output.before_store(self.formula, *inputs[self.arity :])

    def repacked_axis(self, device: Device, inputs: Sequence[View]) -> int | None:
        return self.op.repacked_axis(device, inputs[: self.arity])

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.op.sliced_axis(inputs[: self.arity], sliced[: self.arity], output)

    def constant_layout(self, index: int, shape: Shape) -> Layout:
        return self.op.constant_layout(index, shape) if index < self.arity else Layout.dense(shape)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        residual_relu = (Formula.input(0) + Formula.input(1)).apply("max", 0)
        inputs = [sample(1, 5, 4, 3), sample(6, 5, 1, 1), sample(6), sample(1, 6, 4, 3)]
        yield Example(cls(Conv.of((1, 1)), 3, residual_relu), inputs, [1, 2])
