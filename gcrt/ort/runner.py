"""Runs of a `Model`, with onnxruntime's arguments and errors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, UnsupportedError, require_known
from ..executor.feeds import as_feed, require_fit
from ..model import Model
from ..model.pending import Failed
from ..runtime.tensor import GCTensor
from .errors import Fail, InvalidArgument, translated, worded
from .options import RunOptions
from .values import OrtValue

Feeds = Mapping[str, Any]


class Runner:
    """A `Model` behind onnxruntime's arguments and errors, which a session shares with its bindings."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.input_types = {info.name: info.dtype for info in model.inputs}
        self.output_types = {info.name: info.dtype for info in model.outputs}
        self._scalars = {info.name for info in model.inputs if info.shape == ()}

    def wanted(self, names: Sequence[str] | None, options: RunOptions | None) -> Sequence[str]:
        """Returns the names of the outputs to fetch, and raises if the run may not start."""
        if options and options.terminate:
            raise worded(Fail, "the run was not started, as its options have the terminate flag set")
        try:
            for name in names or ():
                require_known(name, self.output_types, "output")
        except GCError as error:
            raise translated(error, InvalidArgument) from None
        return names or list(self.output_types)

    def feeds(self, given: Feeds) -> Feeds:
        return {
            name: value if type(value) is np.ndarray and name not in self._scalars else self._feed(name, value)
            for name, value in given.items()
        }

    def arrays(self, given: Feeds) -> dict[str, np.ndarray]:
        """Runs the model, and returns its results on the host."""
        feeds = self.feeds(given)
        try:
            return self.model.run(feeds)
        except GCError as error:
            raise self.explained(error, feeds) from None

    def resident(self, given: Feeds) -> Mapping[str, np.ndarray | GCTensor]:
        """Runs the model, and leaves its results on the GPU. It waits all the same, to raise the kernels' errors."""
        if any(dtype is None for dtype in self.output_types.values()):  # a GCTensor would not tell int64 from int32
            return self.arrays(given)
        feeds = self.feeds(given)
        try:
            results = self.model.run(feeds, on_device=True)
            self.model.scheduler.sync()
            for tensor in results.values():
                tensor.storage.settle_doubts()
        except UnsupportedError:  # an output may have more axes than a GCTensor; any other cause comes again
            return self.arrays(given)
        except GCError as error:
            raise self.explained(error, feeds) from None
        return results

    def start(
        self, names: Sequence[str] | None, given: Feeds, options: RunOptions | None
    ) -> Callable[[], list[np.ndarray]]:
        """Submits a run. The function that is returned waits for it, and raises any error, even of the submission."""
        feeds = self.feeds(given)
        try:
            pending = self.model.submit(feeds)
        except GCError as error:
            pending = Failed(error)

        def wait() -> list[np.ndarray]:
            wanted = self.wanted(names, options)
            try:
                results = pending.result()
            except GCError as error:
                raise self.explained(error, feeds) from None
            return [results[name] for name in wanted]

        return wait

    def value(self, name: str, result: np.ndarray | GCTensor, device: str) -> OrtValue:
        return OrtValue(result, result.dtype if isinstance(result, np.ndarray) else self.output_types[name], device)

    def missing(self, feeds: Feeds) -> InvalidArgumentError | None:
        """Returns the error for inputs that were left out, if any were. onnxruntime raises a plain `ValueError`."""
        if names := [name for name in self.input_types if name not in feeds]:
            return InvalidArgumentError(f"Required inputs ({names}) are missing from input feed ({list(feeds)})")
        return None

    def explained(self, error: GCError, feeds: Feeds) -> GCError:
        """Returns a run's error as onnxruntime's, which tells bad inputs and indices from other failures of a node."""
        is_argument = not self._suit(feeds) or "index is out of range" in str(error)
        return self.missing(feeds) or translated(error, InvalidArgument if is_argument else Fail)

    def _suit(self, feeds: Feeds) -> bool:
        if feeds.keys() != self.input_types.keys():
            return False
        try:
            for info in self.model.inputs:
                require_fit(as_feed(feeds[info.name], info, self.model.scheduler).shape, info)
        except GCError:
            return False
        return True

    def _feed(self, name: str, value: Any) -> Any:
        """Converts one input. onnxruntime does not check the shape of a scalar, so applications give it as [1]."""
        if isinstance(value, OrtValue):
            value = value._feed(self.input_types.get(name))
        if name in self._scalars and np.shape(value) and np.prod(np.shape(value)) == 1:
            return np.asarray(value).reshape(())
        return value
