"""Lengths that bind only some indices, as they or the launch are invented.

A length is *measured* if the shader asks for it, and *tied* if the user gives it as a formula of invented uniforms.
A real length is *covered* in a launch whose group count is made up so as to get past it.
Real hosts make lengths agree in ways that no shader states, so not every index beyond such a length is a fault.
"""

import numpy as np

from ..tracking.state import RunState
from ..tracking.values import CONSTANT, COVERED, INVENTED, LENGTH, LOOSE, MEASURES, SCATTERED, TIED, Value

TIED_BASIS = TIED | LOOSE


def measured_basis(ordinal: int) -> int:
    """Returns the basis of a measured length. Each array and image has a flag, to tell whose a guard has used."""
    return LENGTH | LOOSE | MEASURES[ordinal % len(MEASURES)]


def binds(length_basis: int, length: int, index: Value, state: RunState) -> bool:
    """Whether this index has to stay below an invented length.

    A measured length binds where the shader has let it decide the access, and is off by exactly one.
    A tied one also binds the first group in any case, as every host launches that group.
    A covered one binds only if the launch ends just past it, and the index is off by exactly one.
    """
    data, _, basis = index
    reached = np.broadcast_to(data[0], state.width).astype(np.int64)
    reached = reached if state.mask is None else reached * state.mask
    is_off_by_one = reached.max() == length
    if length_basis & COVERED:
        extent = max(np.multiply(state.groups, state.local_size))
        return bool(is_off_by_one and extent - 2 * max(state.local_size) <= length)
    if not length_basis & TIED:
        return bool(is_off_by_one and (basis | state.control) & length_basis & ~(LENGTH | LOOSE))
    is_guarded = state.control & (INVENTED | CONSTANT | TIED)
    in_first_group = (reached[state.group == 0] >= length).any()
    return bool((is_off_by_one and is_guarded) or (in_first_group and not basis & SCATTERED))
