#version 310 es
// The group that finishes last adds up what all groups wrote.
layout(local_size_x = 16) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) coherent buffer Work { uint finished; float total; float parts[]; };

void main() {
    if (gl_LocalInvocationIndex != 0u) return;
    parts[gl_WorkGroupID.x] = x[gl_WorkGroupID.x];
    memoryBarrierBuffer();
    if (atomicAdd(finished, 1u) == gl_NumWorkGroups.x - 1u) {
        float sum = 0.0;
        for (uint k = 0u; k < gl_NumWorkGroups.x; ++k) sum += parts[k];
        total = sum;
    }
}
