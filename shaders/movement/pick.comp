#version 310 es
// Gathers single elements: dst[outer, k, inner] = src[outer, index[outer, k, inner], inner], where dst is (OUTER,
// COUNT, INNER) and src (OUTER, EXTENT, INNER). An invocation owns four neighbours in dst.
// A negative index counts from the end, and one out of range faults.
#include "kernel.glsl"

SCALAR load_src(int outer, int index, int inner);
ivec4 load_index(int quad);
void store_dst(int quad, VECTOR value);

#define SIZE (OUTER * COUNT * INNER)

void main() {
    int quad = group_index() * THREADS + thread_index();
    if (quad >= CEIL_DIV(SIZE, 4)) return;
    ivec4 indices = load_index(quad);
    VECTOR values;
    for (int lane = 0; lane < 4; ++lane) {
        int i = SIZE % 4 == 0 ? 4 * quad + lane : min(4 * quad + lane, SIZE - 1);
        int index = indices[lane] < 0 ? indices[lane] + EXTENT : indices[lane];
        values[lane] = load_src(quotient(i, COUNT * INNER), clamp(index, 0, EXTENT - 1), remainder(i, INNER));
    }
    if (any(lessThan(indices, ivec4(-EXTENT))) || any(greaterThanEqual(indices, ivec4(EXTENT)))) fault();
    else store_dst(quad, values);
}
