#version 310 es
// Appends through a counter, and scatters through a permutation.
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) buffer Kept { uint count; bool any_dropped; float kept[128]; };
layout(std430, binding = 2) readonly buffer Order { uint order[]; };
layout(std430, binding = 3) writeonly buffer Out { float y[]; };
layout(binding = 0) uniform atomic_uint seen;

void main() {
    uint i = gl_GlobalInvocationID.x;
    atomicCounterIncrement(seen);
    if (x[i] > 0.0) kept[atomicAdd(count, 1u)] = x[i];
    else any_dropped = true;
    y[order[i]] = x[i];
}
