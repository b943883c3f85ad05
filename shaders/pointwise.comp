#version 310 es
// Copies src to dst, element by element. Every element-wise operator is this copy, with its arithmetic fused into the
// load or the store. Both tensors are read as (QUADS, PLANE) vectors.
// A block is ITEMS x THREADS vectors, and a group owns PASSES blocks that lie GROUPS apart. An invocation loads its
// ITEMS vectors of a block before it stores any, so that they wait for memory together.
#include "kernel.glsl"

VECTOR load_src(int quad, int position);
void store_dst(int quad, int position, VECTOR value);

#define COUNT (QUADS * PLANE)
const int BLOCK = ITEMS * THREADS;
#define GROUPS (CEIL_DIV(COUNT, PASSES * BLOCK))

void main() {
    for (int pass = 0; pass < rolled(PASSES); ++pass) {
        int first = (pass * GROUPS + group_index()) * BLOCK + thread_index();
        if (COUNT % (PASSES * BLOCK) != 0 && first >= COUNT) break;
        VECTOR values[ITEMS];
        for (int k = 0; k < ITEMS; ++k) {
            int i = COUNT % BLOCK == 0 || k == 0 ? first + k * THREADS : min(first + k * THREADS, COUNT - 1);
            values[k] = load_src(quotient(i, PLANE), remainder(i, PLANE));
        }
        for (int k = 0; k < ITEMS; ++k) {
            int i = first + k * THREADS;
            if (COUNT % BLOCK == 0 || i < COUNT) store_dst(quotient(i, PLANE), remainder(i, PLANE), values[k]);
        }
    }
}
