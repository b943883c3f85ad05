"""The base of those descriptions of layers that ACL reads through getters."""


class Description:
    """An object with private fields, which compares and prints by their values."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = (f"{name[1:]}={getattr(value, 'name', value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(fields)})"
