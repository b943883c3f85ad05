import pytest

from gcrt.validate import Launch, Validator


@pytest.fixture
def validate(tmp_path):
    """The findings in a shader's text."""

    def check(text, profile="es31-min", defines=None, **launch):
        path = tmp_path / "shader.comp"
        path.write_text(text)
        return Validator(profile, defines or {}, Launch(**launch)).check([path])

    return check
