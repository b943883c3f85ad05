"""A buffer's length as a formula of uniforms and constants, such as `(size.x + 3) / 4 * rows`."""

import ast
import operator
from collections.abc import Callable, Mapping

from ..core.errors import InvalidArgumentError, require

_MAX_CHARACTERS = 200
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class LengthFormula:
    """A formula of whole numbers and names, joined by + - * / % and brackets. Division rounds down."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            if len(text) > _MAX_CHARACTERS:
                raise SyntaxError
            self._tree = ast.parse(text.strip(), mode="eval").body
            self.names = _names(self._tree)
        except (SyntaxError, ValueError):
            raise InvalidArgumentError(
                f"a buffer takes a number of elements, a .npy file or a formula of uniforms such as width*height, "
                f"not {text!r}"
            ) from None

    def value(self, numbers: Mapping[str, int]) -> int:
        try:
            length = _value(self._tree, numbers)
        except ZeroDivisionError:
            raise InvalidArgumentError(f"the length {self.text!r} divides by zero") from None
        require(length >= 0 or self.names, f"the length {self.text!r} is negative")
        return max(length, 0)


def _names(node: ast.expr) -> set[str]:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _names(node.left) | _names(node.right)
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return {ast.unparse(node)}
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return set()
    raise SyntaxError


def _value(node: ast.expr, numbers: Mapping[str, int]) -> int:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, numbers), _value(node.right, numbers))
    return ast.literal_eval(node) if isinstance(node, ast.Constant) else numbers[ast.unparse(node)]
