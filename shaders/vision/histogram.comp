#version 310 es
// Counts how often each of the 256 bytes occurs in rows of LENGTH, into dst (rows, PIECES, 256). A group owns one piece
// of a row, and counts in shared memory. A reduction then adds up the pieces.
#include "kernel.glsl"

ivec4 load_src(int row, int quad);
void store_dst(int row, int piece, int value, int count);

BEGIN_SHARED
SHARED int counts[256];
END_SHARED

void main() {
    int t = thread_index(), row = quotient(group_index(), PIECES), piece = remainder(group_index(), PIECES);
    for (int value = t; value < 256; value += THREADS) ours(counts)[value] = 0;
    sync_shared();
    for (int quad = piece * THREADS + t; 4 * quad < LENGTH; quad += PIECES * THREADS) {
        ivec4 values = load_src(row, quad);
        for (int lane = 0; lane < 4; ++lane) atomicAdd(ours(counts)[values[lane] & 255], int(4 * quad + lane < LENGTH));
    }
    sync_shared();
    for (int value = t; value < 256; value += THREADS) store_dst(row, piece, value, ours(counts)[value]);
}
