"""ACL's GC functions: each checks its arguments, configures kernels, and dispatches them."""
