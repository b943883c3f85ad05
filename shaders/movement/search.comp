#version 310 es
// Finds where the set flags of each row lie, from their running counts in src (ROWS, LENGTH).
// dst[row, k] is the number of counts that are at most k. That is the place of flag number k, or LENGTH if there are
// fewer flags. dst is (ROWS, COUNT), and an invocation finds one element by bisection.
#include "kernel.glsl"

int load_src(int row, int column);
void store_dst(int row, int k, int place);

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= ROWS * COUNT) return;
    int row = quotient(i, COUNT), k = remainder(i, COUNT);
    int low = 0, high = LENGTH;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (load_src(row, middle) <= k) low = middle + 1;
        else high = middle;
    }
    store_dst(row, k, low);
}
