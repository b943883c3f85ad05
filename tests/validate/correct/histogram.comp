#version 310 es
// Counts in shared memory first, then into the buffer.
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer In { uint pixels[]; };
layout(std430, binding = 1) buffer Out { uint bins[256]; };
shared uint own[256];

void main() {
    uint t = gl_LocalInvocationIndex, all = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint k = t; k < 256u; k += 64u) own[k] = 0u;
    barrier();  // cleared
    for (uint i = gl_GlobalInvocationID.x; i < uint(pixels.length()); i += all) atomicAdd(own[pixels[i] & 255u], 1u);
    barrier();  // counted
    for (uint k = t; k < 256u; k += 64u) atomicAdd(bins[k], own[k]);
}
