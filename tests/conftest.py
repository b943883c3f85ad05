import hypothesis
import pytest

import gcrt
from gcrt.gl.discovery import open_context

hypothesis.settings.register_profile("gcrt", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("gcrt")


@pytest.fixture(scope="session")
def es31_min():
    """A scheduler on a second context, held to the limits that ES 3.1 guarantees."""
    return gcrt.GCScheduler(open_context(profile="es31-min"))
