#version 310 es
// Maps bytes through a table of 256 entries: dst = table[src], with src read as unsigned.
// Both tensors are read as (QUADS, PLANE) vectors, and an invocation owns one vector.
#include "kernel.glsl"

ivec4 load_src(int quad, int position);
int load_table(int entry);
void store_dst(int quad, int position, ivec4 value);

int looked_up(int x) { return load_table(x & 0xff); }

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= QUADS * PLANE) return;
    int quad = quotient(i, PLANE), position = remainder(i, PLANE);
    ivec4 x = load_src(quad, position);
    store_dst(quad, position, ivec4(looked_up(x.x), looked_up(x.y), looked_up(x.z), looked_up(x.w)));
}
