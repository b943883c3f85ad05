#version 310 es
// Copies (OUTER, ROWS, COLUMNS) elements from src, which keeps four columns in a vector, to dst, which keeps four rows
// in one. An invocation owns a block of 4 x 4, which it transposes in registers. Each run of TOGETHER invocations takes
// the same columns, so that it stores to neighbouring memory.
#include "kernel.glsl"

VECTOR load_src(int outer, int row, int quad);
void store_dst(int outer, int quad, int column, VECTOR value);

#define QUADS (CEIL_DIV(COLUMNS, 4))
#define BANDS (CEIL_DIV(ROWS, 4 * TOGETHER))

void main() {
    int i = group_index() * THREADS + thread_index();
    int quad = remainder(quotient(i, TOGETHER), QUADS), band = quotient(i, TOGETHER * QUADS);
    int outer = quotient(band, BANDS), rows = remainder(band, BANDS) * TOGETHER + remainder(i, TOGETHER);
    if (outer >= OUTER || 4 * rows >= ROWS) return;
    VECTOR block[4];
    for (int k = 0; k < 4; ++k) block[k] = load_src(outer, ROWS % 4 == 0 ? 4 * rows + k : min(4 * rows + k, ROWS - 1), quad);
    for (int k = 0; k < 4; ++k) {
        VECTOR column = VECTOR(block[0][k], block[1][k], block[2][k], block[3][k]);
        if (COLUMNS % 4 == 0 || 4 * quad + k < COLUMNS) store_dst(outer, rows, 4 * quad + k, column);
    }
}
