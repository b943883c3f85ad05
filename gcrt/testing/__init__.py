"""The pytest plugin, for testing shaders and code that uses gcrt."""
