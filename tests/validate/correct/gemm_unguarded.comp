#version 310 es
// A 2 x 2 block for each invocation. The caller promises sizes that the launch covers exactly.
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer A { float a[]; };
layout(std430, binding = 1) readonly buffer B { float b[]; };
layout(std430, binding = 2) buffer C { float c[]; };
layout(location = 0) uniform uint N;
layout(location = 1) uniform uint K;

void main() {
    uvec2 at = 2u * gl_GlobalInvocationID.xy;
    mat2 sum = mat2(0.0);
    for (uint k = 0u; k < K; ++k)
        sum += outerProduct(vec2(a[at.y * K + k], a[(at.y + 1u) * K + k]), vec2(b[k * N + at.x], b[k * N + at.x + 1u]));
    c[at.y * N + at.x] += sum[0][0];
    c[at.y * N + at.x + 1u] += sum[1][0];
    c[(at.y + 1u) * N + at.x] += sum[0][1];
    c[(at.y + 1u) * N + at.x + 1u] += sum[1][1];
}
