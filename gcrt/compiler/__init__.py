"""From a graph of operators to kernels, and the one `Plan` that runs them."""
