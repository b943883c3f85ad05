"""When each scratch storage is in use, from which the executor plans its memory."""

from ..compiled.config import GraphConfig
from ..runtime.kernel import storages
from ..runtime.storage import Storage
from .lowering import Lowered
from .waves import in_waves


def lifetimes(lowered: Lowered, config: GraphConfig) -> dict[Storage, range]:
    """Map each storage whose values last only for a run to the waves from its first use to its last."""
    lasting = {view.storage for view in (*lowered.inputs, *lowered.outputs)} | lowered.borrowed
    lasting.update(storages(lowered.setup))
    tensors = {view.storage for view in lowered.views.values()}
    lives: dict[Storage, range] = {}
    waves = in_waves(lowered.kernels)  # if a wave's kernels took turns with memory, they would need a barrier
    for step, wave in enumerate(waves):
        for storage in storages(wave):
            if storage.contents is not None or storage.table or storage in lasting:
                continue
            is_shared = (
                config.use_transition_memory_manager if storage in tensors else config.use_function_memory_manager
            )
            first = lives[storage].start if storage in lives else step
            lives[storage] = range(first, step + 1) if is_shared else range(len(waves))
    return lives
