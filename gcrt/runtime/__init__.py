"""Tensors, kernels and the scheduler that runs them."""
