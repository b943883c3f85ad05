"""Contexts, limits, buffers and programs: the only package that talks to the driver."""
