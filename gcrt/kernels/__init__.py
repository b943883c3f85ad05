"""One module per shader family. Each turns operands and a `Device` into `GCKernel`s, and touches no GPU."""
