"""Searches for the variants and tiles that run a compiled graph fastest on this device."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from .core.errors import DeviceError, ShaderError, UnsupportedError
from .core.sizes import now
from .gl.context import leaves_contexts
from .gl.limits import Pick
from .graph.profile import time_steps
from .kernels.glsl.launch import BuiltinKernel
from .model.rig import Rig
from .model.stage import Stage
from .runtime.kernel import Choice
from .runtime.steps import Step
from .runtime.storage import View

__all__ = ["Tuner"]

_SHORTLIST = 600  # how many of the tiles with the lowest estimated cost are tried
_MARGIN = 0.98  # a challenger wins only by more than the timer's noise
_WARM_UP = 0.2  # seconds; the GPU slows its clock while the host compiles


@dataclass(eq=False)
class Contest:
    """The search for one problem's variant and tile. It is timed where the problem first occurs in the graph."""

    choice: Choice
    steps: list[Step]  # with the best tile so far
    best: Pick
    untried: list[Pick]
    occurrences: int = 0
    turns: int = 0
    seconds: float = 0.0  # of `best`
    rejected: list[Pick] = field(default_factory=list)  # tiles that did not compile, or gave another result

    def next_tile(self) -> Pick:
        """Takes the next challenger: in turns, the cheapest by estimate, and one that is like the best so far."""
        self.turns += 1
        if self.turns % 2 == 0:
            return self.untried.pop(0)

        def remoteness(rank: int) -> float:
            variant, tile = self.untried[rank]
            differences = (variant != self.best.variant) + sum(a != b for a, b in zip(tile, self.best.tile))
            return (rank + 8) * 3**differences

        return self.untried.pop(min(range(len(self.untried)), key=remoteness))


class Tuner:
    """The search behind `gcrt tune`, for one `Stage` from `Model.stages`.

    A tile is the share of a kernel's work that one invocation and one work group take on. Each `round` tries one new
    tile for every kernel, and times it in its place in the graph, among its real neighbours. A tile that gives other
    results is rejected. `tried` counts the tiles so far.
    """

    def __init__(self, stage: Stage) -> None:
        rig = Rig(stage)
        self._scheduler = rig.scheduler
        self._run = rig.run
        self.tried = 0
        self._order: list[Contest | list[Step]] = []
        self.contests: dict[str, Contest] = {}
        for _, group in groupby(rig.steps, key=lambda step: id(step.kernel.choice)):
            steps = list(group)
            choice = steps[0].kernel.choice
            if choice and choice.problem not in self.contests:
                others = [tile for tile in choice.candidates()[:_SHORTLIST] if tile != choice.pick]
                self.contests[choice.problem] = Contest(choice, steps, choice.pick, others)
                self._order.append(self.contests[choice.problem])
            else:
                self._order.append(steps)
            if choice:
                self.contests[choice.problem].occurrences += 1

    @property
    def finished(self) -> bool:
        """Whether no tile is left to try."""
        return not any(contest.untried for contest in self.contests.values())

    def winners(self) -> dict[str, Pick]:
        """Returns the fastest variant and tile so far for each kernel, by the name of its problem."""
        return {problem: contest.best for problem, contest in self.contests.items()}

    def round(self, deadline: float) -> None:
        """Tries one more tile for each kernel. It compiles nothing after `deadline`, a value of `time.monotonic()`."""
        challengers: dict[Contest, list[Step]] = {}
        tiles: dict[Contest, Pick] = {}
        for contest in sorted(self.contests.values(), key=lambda c: -c.seconds * c.occurrences):
            if contest.untried and time.monotonic() < deadline:
                tiles[contest] = contest.next_tile()
                try:
                    challengers[contest] = self._build(contest, tiles[contest])
                except (ShaderError, UnsupportedError):
                    contest.rejected.append(tiles[contest])
        self.tried += len(tiles)
        for contest in self._wrong(challengers):
            contest.rejected.append(tiles[contest])
            del challengers[contest]

        end = time.monotonic() + (0 if self._scheduler.device.software else _WARM_UP)
        while time.monotonic() < end:
            self._run()
        before = self._time({})  # in turns, so that a drifting clock favours neither
        challenge = self._time(challengers)
        after = self._time({})
        again = self._time(challengers)
        for contest in self.contests.values():
            contest.seconds = min(before[contest], after[contest])
            seconds = max(challenge[contest], again[contest])
            if contest in challengers and seconds < _MARGIN * contest.seconds:
                contest.best = tiles[contest]
                contest.steps = challengers[contest]
                contest.seconds = seconds

    def _build(self, contest: Contest, tile: Pick) -> list[Step]:
        kernels = contest.choice.build(tile)
        for storage in (b.storage for kernel in kernels for b in kernel.bindings if b.storage.buffer is None):
            storage.allocate(self._scheduler.context)
        return [self._scheduler.resolve(kernel) for kernel in kernels]

    @leaves_contexts
    def _wrong(self, challengers: dict[Contest, list[Step]]) -> list[Contest]:
        """Returns the contests whose challenger gives other results than the best tile, from the same state."""
        wrong = []
        with self._scheduler.context:
            self._run()
            for part in self._order:
                if isinstance(part, Contest) and part in challengers:
                    if not self._gives_the_same(challengers[part], part.steps):
                        wrong.append(part)
                else:
                    for step in part.steps if isinstance(part, Contest) else part:
                        self._scheduler.play_one(step)
        return wrong

    def _gives_the_same(self, challenger: list[Step], holder: list[Step]) -> bool:
        """Returns whether both agree. The holder runs last, so that the rest of the graph gets its results."""
        kernel = holder[-1].kernel
        assert isinstance(kernel, BuiltinKernel)
        saved = [_read(view) for view in kernel.results]
        spoiled = [_spoiled(view, memory, holder) for view, memory in zip(kernel.results, saved)]
        got = None
        with suppress(DeviceError):  # a driver may skip a tile that it cannot compile
            got = self._results(challenger, kernel.results, spoiled)
        want = self._results(holder, kernel.results, saved)
        return got is not None and all(map(_agree, got, want))

    def _results(self, steps: list[Step], views: Iterable[View], saved: list[np.ndarray]) -> list[np.ndarray]:
        """Returns what `steps` leave in `views`, whose storages start as `saved`."""
        for view, memory in zip(views, saved):
            assert view.storage.buffer
            view.storage.buffer.write(memory, view.storage.offset)
        for step in steps:
            self._scheduler.play_one(step)
        return [view.read() for view in views]

    def _time(self, challengers: dict[Contest, list[Step]]) -> dict[Contest, float]:
        groups = [challengers.get(part, part.steps) if isinstance(part, Contest) else part for part in self._order]
        timings = iter(time_steps(self._scheduler, [step for group in groups for step in group]))
        totals = [sum(next(timings).seconds for _ in group) for group in groups]
        return {part: total for part, total in zip(self._order, totals) if isinstance(part, Contest)}


def _read(view: View) -> np.ndarray:
    assert view.storage.buffer
    return view.storage.buffer.read(view.storage.offset, now(view.storage.size))


def _spoiled(view: View, memory: np.ndarray, steps: list[Step]) -> np.ndarray:
    """Returns `memory` without the last run's results, which a tile that writes nothing would pass off as its own."""
    memory = memory.copy()
    first, end = now(view.bytes())
    read = (b for step in steps for b in step.kernel.now.bindings if b.storage is view.storage and not b.writes)
    if not any(binding.offset < end and first < binding.offset + binding.size for binding in read):
        view.layout.now.put(memory.view(f"i{view.dtype.itemsize}"), np.full(now(view.shape), -1, np.int8))
    return memory


def _agree(got: np.ndarray, want: np.ndarray) -> bool:
    """Returns whether two results agree. Tiles differ in the order of their sums, which can move the last digit."""
    if want.dtype.kind != "f":
        different = got != want
        steps = abs(got[different].astype(np.int64) - want[different])
        return bool(different.mean() <= 0.01 and (steps <= 1).all())
    tolerance = 1e-4 if want.itemsize == 4 else 2e-3
    scale = float(abs(want[np.isfinite(want)]).max(initial=0))
    return bool(np.allclose(got.astype(np.float32), want.astype(np.float32), 0, tolerance * scale, equal_nan=True))
