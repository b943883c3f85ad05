"""Contexts, limits, buffers and programs: the only room that talks to the driver."""
