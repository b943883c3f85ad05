#version 310 es
// Gathers rows: dst[n, outer, k, inner] = src[n, outer, index[n, k], inner], where dst is (BATCH, OUTER, COUNT, INNER).
// An invocation owns four inner elements.
// An index has DEPTH parts, one for each axis of EXTENTS. A negative part counts from the end, and one out of range
// faults. Where src is too large for one binding, each dispatch serves only the HELD rows from FIRST on.
#include "kernel.glsl"

VECTOR load_src(int n, int outer, int index, int quad);
int load_index(int n, int k, int part);
void store_dst(int n, int outer, int k, int quad, VECTOR value);

#define QUADS (CEIL_DIV(INNER, 4))

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= BATCH * OUTER * COUNT * QUADS) return;
    int quad = remainder(i, QUADS), k = remainder(quotient(i, QUADS), COUNT);
    int outer = remainder(quotient(i, QUADS * COUNT), OUTER), n = quotient(i, QUADS * COUNT * OUTER);
    int index = 0, extents[DEPTH] = int[](EXTENTS);
    bool valid = true;
    for (int part = 0; part < DEPTH; ++part) {
        int at = load_index(n, k, part), extent = extents[part];
        valid = valid && at >= -extent && at < extent;
        index = index * extent + (at < 0 ? at + extent : at);
    }
    if (!valid) fault();
    else if (index >= FIRST && index < FIRST + HELD) store_dst(n, outer, k, quad, load_src(n, outer, index - FIRST, quad));
}
