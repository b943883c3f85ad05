"""Loops that the host unrolls. A compiler may leave a long one rolled, and then keeps its arrays in memory."""


def unrolled(count: int) -> str:
    """Returns the text of a macro that calls the shader's own macro STEP with 0, 1, ... `count` - 1."""
    return " ".join(f"STEP({index})" for index in range(count))
