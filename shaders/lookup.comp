#version 310 es
// dst = table[src], for 8-bit src read as unsigned. The tensor is QUADS x PLANE vectors of four; an invocation owns one.
#include "kernel.glsl"

ivec4 load_src(int quad, int position);
int load_table(int entry);
void store_dst(int quad, int position, ivec4 value);

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= QUADS * PLANE) return;
    int quad = quotient(i, PLANE), position = remainder(i, PLANE);
    ivec4 x = load_src(quad, position) & 0xff;
    store_dst(quad, position, ivec4(load_table(x.x), load_table(x.y), load_table(x.z), load_table(x.w)));
}
