#version 310 es
// A private array with indices that differ between invocations.
layout(local_size_x = 32) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float median[]; };

void main() {
    float sorted[9];
    for (int n = 0; n < 9; ++n) {
        float next = x[int(gl_GlobalInvocationID.x) + n];
        int k = n;
        for (; k > 0 && sorted[k - 1] > next; --k) sorted[k] = sorted[k - 1];
        sorted[k] = next;
    }
    bool have = false;
    float best;
    for (int k = 3; k < 6; ++k)
        if (!have || sorted[k] > best) { best = sorted[k]; have = true; }
    median[gl_GlobalInvocationID.x] = best;
}
