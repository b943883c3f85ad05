#version 310 es
// Computes the softmax of each row of (ROWS, LENGTH) 8-bit integers, in 256ths, with the fixed-point steps of LiteRT's
// reference kernel. A team (see rows.glsl) owns a row, and a member takes every SPLIT-th element.
// Qm.n stands for an int with m whole and n fractional bits.
#include "kernel.glsl"
#include "rows.glsl"
#include "fixed_point.glsl"

int load_src(int row, int column);
int load_exponential(int below_top);  // Q0.31
void store_dst(int row, int column, int value);

const int SUM = 0, MAXIMUM = 1;

int combine(int a, int b, int operation) { return operation == SUM ? a + b : max(a, b); }

// 1 / (1 + x) for x in [0, 1), both Q0.31: three Newton steps in Q2.29 on half the denominator, from 48/17 - 32/17 d.
int reciprocal(int x) {
    int d = (x >> 1) + (1 << 30);
    int y = 1515870810 + fraction_product(d, -1010580540);
    for (int k = 0; k < 3; ++k) y += 4 * fraction_product(y, (1 << 29) - fraction_product(d, y));
    return y >= 1 << 30 ? 0x7fffffff : 2 * y;
}

void main() {
    int row = own_row(), first = row < ROWS ? own_part() : LENGTH;
    int top = -128, sum = 0;  // Q12.19
    for (int i = first; i < LENGTH; i += SPLIT) top = max(top, load_src(row, i));
    top = across_team(top, MAXIMUM);
    for (int i = first; i < LENGTH; i += SPLIT) sum += rounding_shift(load_exponential(top - load_src(row, i)), 12);
    sum = max(across_team(sum, SUM), 1 << 19);
    int lead = findMSB(sum), share = reciprocal((sum << (31 - lead)) & 0x7fffffff), bits = lead + 4;
    for (int i = first; i < LENGTH; i += SPLIT) {
        int part = fraction_product(share, load_exponential(top - load_src(row, i)));
        store_dst(row, i, bits > 31 ? 0 : rounding_shift(part, bits));
    }
}
