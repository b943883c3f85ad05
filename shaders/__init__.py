"""GLSL ES 3.10 sources, installed as `gcrt.shaders`."""
