"""How the vision functions take and give images. The layers see each as (H, W, C)."""

from collections.abc import Collection

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.pictures import Fill
from ...core.types import require_kind
from ...runtime.border import BorderMode
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ...runtime.tensor_info import TensorInfo
from ..arguments import FLOATS, at_least, border_value, require_unpacked, result_info, type_of
from ..builder import FunctionBuilder

BYTES = (DataType.U8,)
PIXELS = (DataType.U8, DataType.S16, DataType.U16, *FLOATS)

_MAX_CHANNELS = 4


def read_image(
    b: FunctionBuilder, tensor: GCTensor, name: str = "input", types: Collection[DataType] = PIXELS
) -> Tensor:
    """Read an image whose channels mean the same in every pixel, which rules out packed YUV."""
    image = read_samples(b, tensor, name, types)
    require_unpacked(tensor.info(), name)
    return image


def read_samples(b: FunctionBuilder, tensor: GCTensor, name: str, types: Collection[DataType]) -> Tensor:
    """Read an image as it is stored, which may be packed YUV."""
    values = b.read(tensor, name, types).tensor
    shape = at_least(2, values.shape)
    require(
        (len(shape) == 2 or (len(shape) == 3 and shape[2] <= _MAX_CHANNELS)) and all(shape),
        f"{name} has shape {values.shape}; an image is (height, width), or (height, width, channels) with up to "
        f"{_MAX_CHANNELS} channels, and is not empty",
    )
    return b.reshape(values, (*shape[:2], -1))


def read_grey(b: FunctionBuilder, tensor: GCTensor, name: str = "input", types: Collection[DataType] = BYTES) -> Tensor:
    image = read_image(b, tensor, name, types)
    require(image.shape[2] == 1, f"{name} has {image.shape[2]} channels; make it grey with GCColorConvert")
    return image


def write_image(
    b: FunctionBuilder, output: GCTensor, like: GCTensor, image: Tensor, data_type: DataType | None = None
) -> None:
    """Make `image` the value of `output`, which has an axis for channels if `like` has one."""
    result = result_info(output, like.info(), data_type)
    if result.data_type() is like.info().data_type() and like.info().num_channels() > 1:
        result.set_format(like.info().format())
    declared = output.shape if output.info().has_shape else like.shape
    b.write(output, result, image if len(declared) == 3 else b.reshape(image, image.shape[:2]))


def chosen_type(output: GCTensor, choices: Collection[DataType]) -> DataType:
    """The output's own type if it is among the `choices`, and else the first of those."""
    return type_of(output) if type_of(output) in choices else next(iter(choices))


def fill_of(input: GCTensor, border_mode: BorderMode, constant_border_value: float) -> Fill:
    """Return the value beyond the edges, or None to repeat them. An UNDEFINED border repeats them, as that is free."""
    value = border_value(constant_border_value, input.info())
    return value if require_kind(border_mode, BorderMode, "border_mode") is BorderMode.CONSTANT else None


def write_numbers(b: FunctionBuilder, output: GCTensor | None, values: Tensor) -> None:
    """Write a result that ACL gives through a pointer, unless `output` is None."""
    if output is not None:
        data_type = DataType.F32 if values.dtype.kind == "f" else chosen_type(output, [DataType.S32, DataType.U32])
        b.write(output, result_info(output, TensorInfo(), data_type), values)
