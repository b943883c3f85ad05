#version 310 es
// Copies (OUTER, ROWS, COLUMNS) elements from src, whose rows are contiguous, to dst, whose columns are.
// A group owns a patch of HEIGHT x WIDTH. It loads that into shared memory by rows and stores it by columns, so
// neighbouring invocations touch neighbouring memory both times.
#include "kernel.glsl"

SCALAR load_src(int outer, int row, int column);
void store_dst(int outer, int row, int column, SCALAR value);

const int AREA = HEIGHT * WIDTH, ITEMS = CEIL_DIV(AREA, THREADS);
const int PITCH = WIDTH | 1;  // so that a column lies in different banks
#define ACROSS (CEIL_DIV(COLUMNS, WIDTH))
#define DOWN (CEIL_DIV(ROWS, HEIGHT))

BEGIN_SHARED
SHARED SCALAR elements[HEIGHT * PITCH];
END_SHARED

void main() {
    int top = remainder(group_index(), DOWN) * HEIGHT, left = remainder(quotient(group_index(), DOWN), ACROSS) * WIDTH;
    int outer = quotient(group_index(), DOWN * ACROSS);
    SCALAR values[ITEMS];
    for (int k = 0; k < ITEMS; ++k) {
        int i = k * THREADS + thread_index();
        values[k] = load_src(outer, min(top + quotient(i, WIDTH), ROWS - 1), min(left + remainder(i, WIDTH), COLUMNS - 1));
    }
    for (int k = 0; k < ITEMS; ++k) {
        int i = k * THREADS + thread_index();
        if (AREA % THREADS == 0 || i < AREA) ours(elements)[quotient(i, WIDTH) * PITCH + remainder(i, WIDTH)] = values[k];
    }
    sync_shared();
    for (int k = 0; k < ITEMS; ++k) {
        int i = min(k * THREADS + thread_index(), AREA), row = remainder(i, HEIGHT), column = quotient(i, HEIGHT);
        SCALAR value = ours(elements)[row * PITCH + min(column, WIDTH - 1)];
        if (i < AREA && top + row < ROWS && left + column < COLUMNS) store_dst(outer, top + row, left + column, value);
    }
}
