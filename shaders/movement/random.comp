#version 310 es
// Fills QUADS vectors with uniform random numbers in [0, 1), of 24 bits each. An invocation owns one vector.
// Each number is a hash of the seed, the count of draws, and the element's index, which counts from FIRST.
#include "kernel.glsl"

int load_state(int word);  // two words of seed, then the count of draws
void store_dst(int quad, vec4 value);

// Every input bit changes about half of the output bits. The constants are Chris Wellons's "lowbias32" (public domain).
uint scramble(uint x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

uvec4 scramble(uvec4 x) { return uvec4(scramble(x.x), scramble(x.y), scramble(x.z), scramble(x.w)); }

void main() {
    int quad = group_index() * THREADS + thread_index();
    if (quad >= QUADS) return;
    uvec4 bits = uvec4(uint(FIRST) + 4u * uint(quad)) + uvec4(0, 1, 2, 3);
    for (int word = 0; word < 3; ++word) bits = scramble(bits) + uint(load_state(word));
    bits = scramble(bits);
    store_dst(quad, vec4(bits.x >> 8, bits.y >> 8, bits.z >> 8, bits.w >> 8) / 16777216.0);
}
