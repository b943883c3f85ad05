"""What runs a graph: the GPU, the NumPy reference, or a backend that a user registers."""
