#version 310 es
// A convolution or matrix product (see product.glsl) in which each invocation loads its own operands from memory.
// An invocation's part of the sums is every INPUT_SPLIT-th input slice of every TAP_SPLIT-th tap.
#include "product.glsl"

void main() {
    clear_sums();
    expect_first_store();
    for (int tap_step = 0; tap_step < CEIL_DIV(SUM_TAPS, TAP_SPLIT); ++tap_step) {
        int tap = tap_step * TAP_SPLIT + (TAP_SPLIT == 1 ? 0 : quotient(own_part(), INPUT_SPLIT));
        if (SUM_TAPS % TAP_SPLIT != 0 && tap >= SUM_TAPS) break;
        for (int in_step = 0; in_step < CEIL_DIV(IN_SLICES, INPUT_SPLIT); ++in_step) {
            int in_slice = in_step * INPUT_SPLIT + remainder(own_part(), INPUT_SPLIT);
            if (IN_SLICES % INPUT_SPLIT != 0 && in_slice >= IN_SLICES) break;
            VECTOR x[PIXELS], rows[4];
            for (int p = 0; p < PIXELS; ++p) x[p] = or_zero(source(p * PIXEL_THREADS + own_pixel(), tap, in_slice));
            for (int s = 0; s < SLICES; ++s) {
                for (int k = 0; k < 4; ++k) rows[k] = or_zero(weight_row(s * SLICE_THREADS + own_slice(), tap, in_slice, k));
                accumulate(s, rows, x);
            }
            after_steps(tap_step * CEIL_DIV(IN_SLICES, INPUT_SPLIT) + in_step + 1);
        }
    }
    store_sums();
}
