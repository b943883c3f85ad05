"""Finds the hot loop of a shader's machine code, and adds up one pass through it."""

from typing import NamedTuple

from instruction_sets import Instruction, Listing


class Pass(NamedTuple):
    """One pass of one invocation through a loop, or through a shader that has no loop with products."""

    instructions: list[Instruction]
    is_loop: bool
    is_quantized: bool

    @property
    def products(self) -> float:
        """The layer's multiplications. Its integer ones come in fours, so a remainder is taken to be for addresses."""
        floats = sum(each.float_products for each in self.instructions)
        integers = sum(each.integer_products for each in self.instructions) // 4 * 4
        return max(floats, integers) if self.is_quantized else floats

    @property
    def slots(self) -> float:
        main = sum(each.slots for each in self.instructions)
        special = sum(each.special_slots for each in self.instructions)
        return max(main, special)

    @property
    def share(self) -> float:
        return self.products / self.slots

    @property
    def loads(self) -> float:
        return sum(each.loads for each in self.instructions)

    @property
    def uniform_loads(self) -> float:
        return sum(each.uniform_loads for each in self.instructions)


def hot_loop(listing: Listing, is_quantized: bool = False) -> Pass:
    """Return the loop that loads and has the most products, not counting those of its inner loops."""
    loops = _loops(listing)
    passes = [Pass(_body(listing, loop, loops, is_quantized), True, is_quantized) for loop in loops]
    working = [each for each in passes if each.products and each.loads]
    return max(working, key=lambda each: each.products, default=Pass(listing.instructions, False, is_quantized))


def _loops(listing: Listing) -> list[range]:
    """Return the loops. Each runs from an instruction to the last branch back to that instruction."""
    ends = {}
    for index, instruction in enumerate(listing.instructions):
        target = listing.target_of(instruction)
        if target is not None and target <= index:
            ends[target] = index
    return [range(start, end + 1) for start, end in ends.items()]


def _body(listing: Listing, loop: range, loops: list[range], is_quantized: bool) -> list[Instruction]:
    """Return a loop's instructions, less its inner loops and any skippable part that neither multiplies nor loads."""
    left_out = {index for other in loops if other != loop and other[0] in loop and other[-1] in loop for index in other}
    for index in loop:
        branch = listing.instructions[index]
        target = listing.target_of(branch)
        if branch.is_conditional and target in loop:
            skipped = Pass(listing.instructions[index + 1 : target], False, is_quantized)
            if not (skipped.products or skipped.loads or skipped.uniform_loads):
                left_out.update(range(index + 1, target))
    return [listing.instructions[index] for index in loop if index not in left_out]
