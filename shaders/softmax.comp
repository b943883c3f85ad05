#version 310 es
// Softmax of each row of LENGTH elements, or its logarithm. The row's maximum is taken out first, so nothing overflows.
// An invocation owns every SPLIT-th element of one row.
#include "kernel.glsl"
#include "rows.glsl"

float load_src(int row, int column);
void store_dst(int row, int column, float value);

const int SUM = 0, MAXIMUM = 1;

float combine(float a, float b, int operation) { return operation == SUM ? a + b : max(a, b); }

void main() {
    int row = own_row(), first = row < ROWS ? own_part() : LENGTH;
    float top = -INFINITY, sum = 0.0, maxima = 0.0;
    for (int i = first; i < LENGTH; i += SPLIT) top = max(top, load_src(row, i));
    top = across_row(top, MAXIMUM);
    for (int i = first; i < LENGTH; i += SPLIT) {
        float x = load_src(row, i) - top;
        if (LOGARITHM && x == 0.0) maxima += 1.0;  // kept apart, as 1 + sum would round a small sum away
        else sum += exponential(x);
    }
    sum = across_row(sum, SUM);
    if (LOGARITHM) {
        maxima = max(across_row(maxima, SUM), 1.0);
        sum = (maxima > 1.0 ? log(maxima) : 0.0) + log_1p(sum / maxima);
    }
    for (int i = first; i < LENGTH; i += SPLIT) {
        float x = load_src(row, i) - top;
        store_dst(row, i, LOGARITHM ? x - sum : exponential(x) / sum);
    }
}
