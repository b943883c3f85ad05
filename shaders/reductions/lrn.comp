#version 310 es
// The sums of local response normalisation, whose squares and division are fused into the ports. Along the middle axis
// of (OUTER, EXTENT, INNER), sum i covers the elements from i - BEFORE to i + AFTER. Neither is above 4.
// An invocation owns one slice, and also loads the two beside it.
#include "kernel.glsl"

vec4 load_src(int outer, int slice, int inner);
void store_dst(int outer, int slice, int inner, vec4 value);

#define SLICES CEIL_DIV(EXTENT, 4)

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= OUTER * SLICES * INNER) return;
    int outer = quotient(i, SLICES * INNER), slice = remainder(quotient(i, INNER), SLICES), inner = remainder(i, INNER);
    vec4 own = load_src(outer, slice, inner), sum = own;
    vec4 earlier = only_if(slice > 0, load_src(outer, max(slice - 1, 0), inner));
    vec4 later = only_if(slice + 1 < SLICES, load_src(outer, min(slice + 1, SLICES - 1), inner));
    vec4 shifted = own;
    for (int k = 0; k < BEFORE; ++k) {
        shifted = vec4(earlier[3 - k], shifted.xyz);
        sum += shifted;
    }
    shifted = own;
    for (int k = 0; k < AFTER; ++k) {
        shifted = vec4(shifted.yzw, later[k]);
        sum += shifted;
    }
    store_dst(outer, slice, inner, sum);
}
