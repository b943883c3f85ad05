#version 310 es
// dst = src, element by element. All the arithmetic is in the formulas fused into the load and the store.
// The tensor is QUADS x PLANE vectors of four. A group owns PASSES consecutive blocks of ITEMS x THREADS vectors;
// an invocation loads its ITEMS before it stores any, which keeps that many loads in flight.
#include "kernel.glsl"

VECTOR load_src(int quad, int position);
void store_dst(int quad, int position, VECTOR value);

const int COUNT = QUADS * PLANE;
const int BLOCK = ITEMS * THREADS;

void main() {
    for (int pass = 0; pass < PASSES; ++pass) {
        int first = (group_index() * PASSES + pass) * BLOCK + thread_index();
        VECTOR values[ITEMS];
        for (int k = 0; k < ITEMS; ++k) {
            int i = first + k * THREADS;
            values[k] = COUNT % (PASSES * BLOCK) == 0 || i < COUNT ? load_src(quotient(i, PLANE), remainder(i, PLANE)) : VECTOR(0);
        }
        for (int k = 0; k < ITEMS; ++k) {
            int i = first + k * THREADS;
            if (COUNT % (PASSES * BLOCK) == 0 || i < COUNT) store_dst(quotient(i, PLANE), remainder(i, PLANE), values[k]);
        }
    }
}
