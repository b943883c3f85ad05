#version 310 es
// C = alpha A B + beta C, through tiles in shared memory, for any size.
#define T 8
layout(local_size_x = T, local_size_y = T) in;
layout(std430, binding = 0) readonly buffer A { float a[]; };
layout(std430, binding = 1) readonly buffer B { float b[]; };
layout(std430, binding = 2) buffer C { float c[]; };
layout(std140, binding = 0) uniform Sizes { int M, N, K; float alpha, beta; };
shared float as[T][T], bs[T][T];

void main() {
    ivec2 l = ivec2(gl_LocalInvocationID.xy), g = ivec2(gl_GlobalInvocationID.xy);
    float sum = 0.0;
    for (int k0 = 0; k0 < K; k0 += T) {
        as[l.y][l.x] = g.y < M && k0 + l.x < K ? a[g.y * K + k0 + l.x] : 0.0;
        bs[l.y][l.x] = g.x < N && k0 + l.y < K ? b[(k0 + l.y) * N + g.x] : 0.0;
        barrier();  // filled
        for (int k = 0; k < T; ++k) sum += as[l.y][k] * bs[k][l.x];
        barrier();  // used up
    }
    if (g.y < M && g.x < N) c[g.y * N + g.x] = alpha * sum + beta * c[g.y * N + g.x];
}
