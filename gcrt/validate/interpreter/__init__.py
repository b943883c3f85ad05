"""The interpreter, which runs a module on many invocations at once in NumPy."""
