"""The fixtures `gc_context` and `run_shader`, and the --gc-* options.

Every run of pytest loads this, on any system, so the rest of gcrt is imported only where it is needed.
"""

from collections.abc import Callable, Collection, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from . import current

if TYPE_CHECKING:
    from ..gl.context import Context

_VARIABLES = {"gc_context": "GCRT_CONTEXT", "gc_device": "GCRT_DEVICE", "gc_profile": "GCRT_PROFILE"}
_OBSERVER = "gcrt.runtime.scheduler.GCScheduler.observer"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gcrt", "GPU compute shaders (gcrt)")
    group.addoption("--gc-context", metavar="KIND", help="gles, gl or osmesa. [env: GCRT_CONTEXT]")
    group.addoption("--gc-device", metavar="INDEX|NAME", help="A device from `gcrt info`. [env: GCRT_DEVICE]")
    group.addoption(
        "--gc-profile", metavar="NAME", help="Act within the limits of es31-min, v3d or panfrost. [env: GCRT_PROFILE]"
    )
    group.addoption(
        "--gc-sanitize", action="store_true", help="Send every dispatch through the validator's checked run."
    )
    group.addoption("--gc-coverage", metavar="FILE", help="Write which lines of your shaders ran, as LCOV.")
    group.addoption(
        "--gc-skip-missing", action="store_true", help="With no GL context, skip its tests instead of failing."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gc_no_sanitize: leave this test out of --gc-sanitize and --gc-coverage")
    config.addinivalue_line("markers", "gc_allow_leaks: this test may leave buffers behind")
    if config.getoption("gc_context") or config.getoption("gc_profile"):
        from ..gl.discovery import KINDS
        from ..gl.limits import PROFILES

        _require_choice(config, "--gc-context", KINDS)
        _require_choice(config, "--gc-profile", PROFILES)
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for option, variable in _VARIABLES.items():  # so that every context follows them, in child processes too
        if value := config.getoption(option):
            patch.setenv(variable, value)
    if config.getoption("gc_sanitize") or config.getoption("gc_coverage"):
        from .watching import measure, sanitize

        patch.setattr(_OBSERVER, staticmethod(sanitize if config.getoption("gc_sanitize") else measure))
    if file := config.getoption("gc_coverage"):
        from .coverage_file import CoverageFile

        report = CoverageFile(config.invocation_params.dir / file)
        patch.setattr(current, "coverage", report.coverage)
        config.pluginmanager.register(report)


def _require_choice(config: pytest.Config, option: str, choices: Collection[str]) -> None:
    if (value := config.getoption(option)) and value not in choices:
        raise pytest.UsageError(f"{option} is {value!r}; choose from {', '.join(choices)}")


@pytest.fixture(scope="session")
def _gc_context_or_reason() -> "Context | str":
    from ..core.errors import DeviceError
    from ..runtime.scheduler import GCScheduler

    try:
        return GCScheduler.get().context
    except DeviceError as error:
        return f"gcrt has no GL context: {error}"


@pytest.fixture(scope="session")
def gc_context(_gc_context_or_reason: "Context | str", pytestconfig: pytest.Config) -> "Context":
    """The run's one GL context. A test that uses it fails if it leaves a GL error pending or leaks a buffer."""
    if isinstance(_gc_context_or_reason, str):
        _give_up(_gc_context_or_reason, pytestconfig)
    return _gc_context_or_reason


@pytest.fixture(scope="session")  # as it keeps no state, and Hypothesis refuses a narrower scope
def run_shader(_gc_context_or_reason: "Context | str") -> Callable[..., Any]:
    """The function `gcrt.testing.run_shader`, which dispatches a shader once and returns its buffers and images."""
    from .runner import run_shader

    return run_shader


def _give_up(reason: str, config: pytest.Config) -> NoReturn:
    if config.getoption("gc_skip_missing"):
        pytest.skip(reason)
    message = f"{reason}\nTo skip such tests instead, pass --gc-skip-missing."
    raise pytest.fail.Exception(message, pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(current, "folders", [item.path.parent, Path(), item.config.rootpath])
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    context = getattr(item, "funcargs", {}).get("_gc_context_or_reason")
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("gc_no_sanitize"):
            patch.setattr(_OBSERVER, None)
        if context is None:
            yield
        elif isinstance(context, str):
            yield from _without_context(item, context)
        else:
            yield from _leaving_no_trace(item, context)


def _without_context(item: pytest.Item, reason: str) -> Generator[None, None, None]:
    """Runs the test, which may need only the interpreter, and gives up if it asks for the device."""
    from ..core.errors import DeviceError

    try:
        yield
    except DeviceError:
        _give_up(reason, item.config)


def _leaving_no_trace(item: pytest.Item, context: "Context") -> Generator[None, None, None]:
    """Runs the test, and fails it if it leaves a GL error pending or leaks a buffer."""
    from .leaks import leaked_buffers

    before = context.count()["buffers"]
    try:
        yield
    finally:
        error = _pending_error(context)  # after a failure too, or the next test would get the blame
    if error:
        pytest.fail(f"the test left a GL error pending: {error}", pytrace=False)
    owners = getattr(item, "funcargs", {}).values()
    if not item.get_closest_marker("gc_allow_leaks") and (leaked := leaked_buffers(context, before, owners)):
        pytest.fail(
            f"the test leaked {leaked} GPU buffer(s); free or drop its tensors and close its models, "
            "or mark it gc_allow_leaks",
            pytrace=False,
        )


def _pending_error(context: "Context") -> str | None:
    from ..core.errors import GCError
    from ..runtime.scheduler import GCScheduler

    try:
        with context:
            context.check("end the test")
            GCScheduler.get().sync()
    except GCError as error:
        return str(error).removeprefix("cannot end the test: ")
    return None
