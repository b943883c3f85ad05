#version 310 es
// dst = src, element by element. All the arithmetic is in the formulas fused into the load and the store.
// The tensor is QUADS x PLANE vectors of four. A group owns every GROUPS-th block of ITEMS x THREADS vectors;
// an invocation loads its ITEMS before it stores any, which keeps that many loads in flight.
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
