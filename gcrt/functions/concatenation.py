"""Joining tensors."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..core.errors import require
from ..core.shape import MAX_DIMENSIONS
from ..core.tensor_info import TensorInfo
from ..core.types import DataType
from ..kernels.border import fill
from ..kernels.operand import Operand
from ..kernels.pointwise import copy, pointwise
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FeatureMaps, encoding, info_of, numpy_axis, real, result_info, same_shape, stored
from .function import IGCSimpleFunction
from .plan import Plan, part, with_rank

_JOINABLE = tuple(t for t in DataType if t not in (DataType.UNKNOWN, DataType.QSYMM8_PER_CHANNEL))


def _joined_inputs(inputs_vector: Sequence[GCTensor]) -> tuple[dict[str, GCTensor], list[TensorInfo]]:
    require(isinstance(inputs_vector, list | tuple) and inputs_vector, "inputs_vector must be a list of tensors")
    named = {f"inputs_vector[{index}]": tensor for index, tensor in enumerate(inputs_vector)}
    data_type = info_of(inputs_vector[0], "inputs_vector[0]", _JOINABLE).data_type()
    infos = [info_of(tensor, name, [data_type]) for name, tensor in named.items()]
    return named, infos


def _place(plan: Plan, source: View, info: TensorInfo, target: View, result: TensorInfo) -> None:
    if info.data_type().is_quantized and encoding(info) != encoding(result):
        plan.add(pointwise, Operand(source, stored(result, real(info))), Operand(target))
    else:
        plan.add(copy, source, target)


class GCConcatenateLayer(IGCSimpleFunction):
    """Joins tensors along `axis`, where 0 is NumPy's last. Codes are requantized to the output's scale."""

    def configure(self, inputs_vector: Sequence[GCTensor], output: GCTensor, axis: int) -> None:
        inputs, infos = _joined_inputs(inputs_vector)
        rank = max(1, *(len(info.shape) for info in infos))
        rank = max(rank, axis + 1) if axis in range(MAX_DIMENSIONS) else rank  # a new axis stacks the inputs
        along, shapes = numpy_axis(axis, rank), [(1,) * (rank - len(info.shape)) + info.shape for info in infos]
        require(
            len({shape[:along] + shape[along + 1 :] for shape in shapes}) == 1,
            f"the shapes {', '.join(map(str, shapes))} may differ only along axis {axis}, which is NumPy's {along}",
        )
        starts = [0, *accumulate(shape[along] for shape in shapes)]
        result = result_info(output, (*shapes[0][:along], starts[-1], *shapes[0][along + 1 :]), infos[0])

        def build(plan: Plan) -> None:
            sources = [with_rank(tensor.view(), rank) for tensor in inputs.values()]
            whole = with_rank(output.view(), rank)

            def places(whole: View) -> list[View]:
                return [part(whole, along, start, end - start) for start, end in pairwise(starts)]

            # An input that is a sub-tensor of the output, at its own place, is already there.
            if any(x.overlaps(whole) and not x.same_elements(y) for x, y in zip(sources, places(whole))):
                whole = plan.stand_in(whole, whole.shape)
            for source, info, target in zip(sources, infos, places(whole)):
                _place(plan, source, info, target, result)

        self._configure(build, {output: result}, **inputs)


class GCDepthConcatenateLayer(IGCSimpleFunction):
    """Joins feature maps along their channels. A smaller plane is centred in zeros."""

    def configure(self, inputs_vector: Sequence[GCTensor], output: GCTensor) -> None:
        inputs, infos = _joined_inputs(inputs_vector)
        sources = [FeatureMaps.of(info) for info in infos]
        size = tuple(max(maps.size[axis] for maps in sources) for axis in (0, 1))
        first = max(sources, key=lambda maps: maps.rank)
        require(
            all(
                same_shape(maps.batches, first.batches)
                and maps.channels_last == first.channels_last
                and not any((n - m) % 2 for n, m in zip(size, maps.size))
                for maps in sources
            ),
            f"the inputs {', '.join(str(info.shape) for info in infos)} must have one layout and one batch size, "
            "and heights and widths that differ by even numbers",
        )
        starts = [0, *accumulate(maps.channels for maps in sources)]
        target = first._replace(channels=starts[-1], size=size)
        result = target.result(output, infos[0])

        def build(plan: Plan) -> None:
            whole = target.write(plan, output)
            for tensor, info, maps, start in zip(inputs.values(), infos, sources, starts):
                place = part(whole, 1, start, maps.channels)
                if maps.size != size:
                    plan.add(fill, place, encoding(result).zero if result.data_type().is_quantized else 0)
                for axis, (outer, inner) in enumerate(zip(size, maps.size), 2):
                    place = part(place, axis, (outer - inner) // 2, inner)
                _place(plan, maps.read(plan, tensor), info, place, result)

        self._configure(build, {output: result}, **inputs)
