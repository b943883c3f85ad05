#version 310 es
// A blur whose radius is at most HALO.
const int HALO = 4;
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float y[]; };
uniform int n, radius;
uniform float weights[2 * HALO + 1];
shared float tile[64 + 2 * HALO];

float at(int i) { return x[clamp(i, 0, n - 1)]; }

void main() {
    int t = int(gl_LocalInvocationID.x), i = int(gl_GlobalInvocationID.x);
    tile[t + HALO] = at(i);
    if (t < HALO) {
        tile[t] = at(i - HALO);
        tile[t + 64 + HALO] = at(i + 64);
    }
    barrier();
    if (i >= n) return;
    float sum = 0.0;
    for (int k = 0; k <= 2 * radius; ++k) sum += weights[k] * tile[t + HALO - radius + k];
    y[i] = sum;
}
