"""Reading SPIR-V: from a binary to a `Module` of types, constants, variables and functions."""
