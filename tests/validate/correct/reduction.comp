#version 310 es
// Sum of each group's elements, by halving.
layout(local_size_x = 128) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float sums[]; };
uniform uint count;
shared float partial[128];

void main() {
    uint t = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x;
    partial[t] = i < count ? x[i] : 0.0;
    memoryBarrierShared();
    barrier();
    for (uint s = gl_WorkGroupSize.x / 2u; s > 0u; s >>= 1) {
        if (t < s) partial[t] += partial[t + s];
        barrier();  // each round
    }
    if (t == 0u) sums[gl_WorkGroupID.x] = partial[0];
}
