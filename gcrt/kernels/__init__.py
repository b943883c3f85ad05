"""Builds the `GCKernel`s of gcrt's own shaders from operands and a `Device`, and touches no GL object.

Start with operand.py (what a kernel reads and writes), glsl/launch.py (how a shader becomes kernels) and variants.py
(how one is picked). shaders/kernel.glsl explains the words slice, quad, lane and port.
"""
