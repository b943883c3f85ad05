#version 310 es
// The caller promises labels below 10 and weights from 0 to 1.
layout(local_size_x = 32) in;
layout(std430, binding = 0) readonly buffer Labels { int label[]; };
layout(std430, binding = 1) readonly buffer Weights { float weight[]; };
layout(std430, binding = 2) buffer Out { uint per_label[10]; uint per_weight[16]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    atomicAdd(per_label[label[i]], 1u);
    atomicAdd(per_weight[uint(clamp(weight[i], 0.0, 1.0) * 15.0)], 1u);
}
