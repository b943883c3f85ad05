"""Steps whose memory was freed after they were resolved, as by another thread. GL would run them in silence."""

from collections.abc import Collection, Sequence

from ..core.errors import InvalidArgumentError
from ..core.outcome import Outcome
from .kernel import storages
from .steps import Step
from .storage import Storage


def without_freed(steps: list[Step], freed: Collection[object]) -> tuple[list[Step], Outcome | None]:
    """Return the steps that can still run, and the failure of the others if there are any.

    What the others would have written is marked as spoiled, and so is all that follows from it.
    """
    if not _binds_any(steps, freed):
        return steps, None
    refusal = Outcome.of_failure(
        InvalidArgumentError("a kernel did not run, as the memory of one of its tensors was freed")
    )
    runnable = []
    spoiled: set[Storage] = set()
    for step in steps:
        if _binds_any([step], freed) or spoiled.intersection(storages([step.kernel])):
            spoiled.update(storages([step.kernel], writes=True))
        else:
            runnable.append(step)
    for storage in spoiled:
        storage.note_write((refusal,))
    return runnable, refusal


def _binds_any(steps: Sequence[Step], buffers: Collection[object]) -> bool:
    return any(place in buffers for step in steps for _, (place, _, _), _ in step.binds)
