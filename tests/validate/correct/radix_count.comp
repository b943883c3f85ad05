#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Keys { uint keys[]; };
layout(std430, binding = 1) writeonly buffer Counts { uint counts[]; };
uniform int shift;
shared uint digits[16];

void main() {
    uint t = gl_LocalInvocationID.x;
    if (t < 16u) digits[t] = 0u;
    barrier();
    atomicAdd(digits[(keys[gl_GlobalInvocationID.x] >> shift) & 15u], 1u);
    barrier();
    if (t < 16u) counts[t * gl_NumWorkGroups.x + gl_WorkGroupID.x] = digits[t];
}
