"""Whether work on the GPU succeeded, which the host learns only once it has finished."""

from .errors import GCError

_SPOILED = "the values come from earlier work that failed: "


class Outcome:
    """The success or failure of some work on the GPU, which is not known until that work has finished."""

    is_known = False
    error: GCError | None = None

    @staticmethod
    def of_failure(error: GCError) -> "Outcome":
        outcome = Outcome()
        outcome.is_known = True
        outcome.error = error
        return outcome

    @property
    def has_succeeded(self) -> bool:
        return self.is_known and self.error is None

    def wait(self) -> None:
        """Make the outcome known. The caller has waited for the GPU, which is enough unless a subclass says more."""

    def raise_if_failed(self) -> None:
        if self.error:
            raise type(self.error)(str(self.error))

    def as_cause(self) -> GCError:
        """Return the error to raise for whatever uses the results of this work, which has failed."""
        assert self.error
        return type(self.error)(_SPOILED + str(self.error).removeprefix(_SPOILED))
