"""What runs a graph: the GPU, or the NumPy reference."""
