"""The fixtures `gc_context` and `run_shader`, and the --gc-* options. Loading this touches no GL."""

from collections.abc import Generator
from pathlib import Path

import pytest

from ..core.errors import DeviceError, GCError
from ..gl.context import Context
from ..gl.discovery import KINDS
from ..gl.limits import PROFILES
from ..runtime.scheduler import GCScheduler
from ..runtime.steps import Step
from .leaks import leaked_buffers
from .runner import ShaderRunner

_VARIABLES = {"gc_context": "GCRT_CONTEXT", "gc_device": "GCRT_DEVICE", "gc_profile": "GCRT_PROFILE"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gcrt", "GPU compute shaders (gcrt)")
    group.addoption("--gc-context", choices=list(KINDS), help="The kind of GL context. [env: GCRT_CONTEXT]")
    group.addoption("--gc-device", metavar="INDEX|NAME", help="A device from `gcrt info`. [env: GCRT_DEVICE]")
    group.addoption("--gc-profile", choices=list(PROFILES), help="Act within a profile's limits. [env: GCRT_PROFILE]")
    group.addoption(
        "--gc-sanitize", action="store_true", help="Send every dispatch through the validator's checked run."
    )
    group.addoption(
        "--gc-skip-missing", action="store_true", help="With no GL context, skip its tests instead of failing."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gc_no_sanitize: leave this test's dispatches out of --gc-sanitize")
    config.addinivalue_line("markers", "gc_allow_leaks: this test may leave buffers behind")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for option, variable in _VARIABLES.items():  # so that every context follows them, in child processes too
        if value := config.getoption(option):
            patch.setenv(variable, value)
    if config.getoption("gc_sanitize"):
        patch.setattr(GCScheduler, "observer", staticmethod(_sanitize))


def _sanitize(step: Step) -> None:
    """Fails before the dispatch, which might hang or crash the driver."""
    from ..validate.dispatch import check_step
    from ..validate.report import as_text

    __tracebackhide__ = True
    if findings := check_step(step):
        pytest.fail(f"--gc-sanitize: {step.kernel!r}\n{as_text(findings)}", pytrace=False)


@pytest.fixture(scope="session")
def gc_context(pytestconfig: pytest.Config) -> Context:
    """The run's one GL context. A test that uses it fails if it leaves a GL error pending or leaks a buffer."""
    try:
        return GCScheduler.get().context
    except DeviceError as error:
        reason = f"gcrt has no GL context: {error}"
    if pytestconfig.getoption("gc_skip_missing"):
        pytest.skip(reason)
    pytest.fail(f"{reason}\nTo skip such tests instead, pass --gc-skip-missing.", pytrace=False)


@pytest.fixture
def run_shader(gc_context: Context, request: pytest.FixtureRequest) -> ShaderRunner:
    """run_shader(shader, buffers, groups, uniforms, defines, images, textures) -> {binding or image name: array}"""
    return ShaderRunner(GCScheduler.get(), [request.path.parent, Path.cwd(), request.config.rootpath])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    fixtures = getattr(item, "funcargs", {})
    context = fixtures.get("gc_context")
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("gc_no_sanitize"):
            patch.setattr(GCScheduler, "observer", None)
        if not isinstance(context, Context):
            return (yield)
        before = context.count()["buffers"]
        try:
            yield
        finally:
            error = _pending_error(context)  # after a failure too, or the next test would get the blame
    if error:
        pytest.fail(f"the test left a GL error pending: {error}", pytrace=False)
    if not item.get_closest_marker("gc_allow_leaks") and (leaked := leaked_buffers(context, before, fixtures.values())):
        pytest.fail(
            f"the test leaked {leaked} GPU buffer(s); free or drop its tensors and close its models, "
            "or mark it gc_allow_leaks",
            pytrace=False,
        )


def _pending_error(context: Context) -> str | None:
    try:
        with context:
            context.check("end the test")
            GCScheduler.get().sync()
    except GCError as error:
        return str(error).removeprefix("cannot end the test: ")
    return None
