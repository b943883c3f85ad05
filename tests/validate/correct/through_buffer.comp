#version 310 es
// A group passes values through its own part of a buffer; two invocations share each vector.
layout(local_size_x = 32) in;
layout(std430, binding = 0) coherent buffer Scratch { float scratch[]; };
layout(std430, binding = 1) buffer Out { vec4 y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    scratch[i] = float(i);
    memoryBarrierBuffer();
    barrier();
    if ((i & 1u) == 0u) y[i / 2u].xy += scratch[i ^ 31u];
    else y[i / 2u].zw += scratch[i ^ 31u];
}
