#version 310 es
// Exclusive prefix sum of two elements for each invocation, up a tree and down again.
#define N 128
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer In { int x[]; };
layout(std430, binding = 1) writeonly buffer Out { int y[]; };
shared int tree[N];

void main() {
    int t = int(gl_LocalInvocationID.x), base = int(gl_WorkGroupID.x) * N, step = 1;
    tree[2 * t] = x[base + 2 * t];
    tree[2 * t + 1] = x[base + 2 * t + 1];
    for (int d = N >> 1; d > 0; d >>= 1) {
        barrier();
        if (t < d) tree[step * (2 * t + 2) - 1] += tree[step * (2 * t + 1) - 1];
        step *= 2;
    }
    if (t == 0) tree[N - 1] = 0;
    for (int d = 1; d < N; d *= 2) {
        step >>= 1;
        barrier();
        if (t < d) {
            int a = step * (2 * t + 1) - 1, b = a + step, left = tree[a];
            tree[a] = tree[b];
            tree[b] += left;
        }
    }
    barrier();  // before the result
    y[base + t] = tree[t];
    y[base + t + 64] = tree[t + 64];
}
