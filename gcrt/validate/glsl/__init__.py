"""A shader's text: which language it is in, and glslang, which compiles it to SPIR-V."""
