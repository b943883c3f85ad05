import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

import gcrt
from gcrt.gl.discovery import open_context

hypothesis.settings.register_profile("gcrt", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("gcrt")

# Tests neither see nor change the user's compiled models and tuned tiles. The drivers keep their own caches.
user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
os.environ.setdefault("MESA_SHADER_CACHE_DIR", user_cache)
test_cache = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = test_cache.name
os.environ.pop("GCRT_CACHE", None)


@pytest.fixture(scope="session", autouse=True)
def children_use_the_systems_malloc():
    """The programs that tests start run as a user's do, without the allocator that tools/test preloads."""
    os.environ["LD_PRELOAD"] = os.environ.get("LD_PRELOAD", "").removeprefix("libmimalloc.so ")


@pytest.fixture(scope="session")
def es31_min():
    """A scheduler on a second context, held to the limits that ES 3.1 guarantees."""
    return gcrt.GCScheduler(open_context(profile="es31-min"))


@pytest.fixture(scope="session")
def scheduler_of_family():
    """Makes a scheduler on a new context, with the kernels of the named family."""

    def make(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GCRT_FAMILY", name)
            return gcrt.GCScheduler(open_context())

    return make


@pytest.fixture(scope="module")
def as_gpu(scheduler_of_family):
    """A scheduler that picks kernels as for a large GPU, whatever it runs on."""
    return scheduler_of_family("nvidia")


@pytest.fixture(scope="session")
def digits():
    """The folder of the demo's network."""
    return Path(__file__).parent.parent / "examples" / "digits"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of compiled models in an empty cache."""
    monkeypatch.setenv("GCRT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled-models"
