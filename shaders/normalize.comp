#version 310 es
// Each row of LENGTH elements, less its mean if CENTRE, over the root of its mean square plus EPSILON. The row's first
// element is taken out before any sum, so a large offset costs no digits and a constant row gives exact zeros.
// An invocation owns every SPLIT-th element of one row.
#include "kernel.glsl"
#include "rows.glsl"

float load_src(int row, int column);
void store_dst(int row, int column, float value);

float combine(float a, float b, int operation) { return a + b; }

void main() {
    int row = min(own_row(), ROWS - 1), first = own_row() < ROWS ? own_part() : LENGTH;
    float pivot = 0.0, mean = 0.0, squares = 0.0;
    if (CENTRE) {
        pivot = load_src(row, 0);
        for (int i = first; i < LENGTH; i += SPLIT) mean += load_src(row, i) - pivot;
        mean = across_row(mean, 0) / float(LENGTH);
    }
    for (int i = first; i < LENGTH; i += SPLIT) {
        float deviation = load_src(row, i) - pivot - mean;
        squares += deviation * deviation;
    }
    float factor = inversesqrt(across_row(squares, 0) / float(LENGTH) + EPSILON);
    for (int i = first; i < LENGTH; i += SPLIT) store_dst(row, i, (load_src(row, i) - pivot - mean) * factor);
}
