"""The public names from which an operator of your own is written: docs/architecture.md has an example."""

from ...compiler.ops.op import Example, Op, sample

__all__ = ["Example", "Op", "sample"]
