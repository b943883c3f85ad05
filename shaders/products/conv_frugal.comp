#version 310 es
// A convolution or matrix product (see product.glsl) for a GPU with few registers. Each invocation loads its own
// operands, as in conv.comp. But the loops are not unrolled, and whatever does not change with the input slice is
// worked out ahead of the inner loop. A software renderer gets the main() of written_out.glsl instead.
#include "product.glsl"

#if !FRUGAL
#include "written_out.glsl"
#else
void main() {
    int first_tap = TAP_SPLIT == 1 ? 0 : quotient(own_part(), INPUT_SPLIT);
    int first_in_slice = remainder(own_part(), INPUT_SPLIT), steps = 0;
    int n[PIXELS];
    ivec3 origin[PIXELS];
    for (int p = 0; p < PIXELS; ++p) {
        ivec2 own = image_and_pixel(p * PIXEL_THREADS + own_pixel());
        n[p] = own.x;
        origin[p] = window_origin(own.y);
    }

    clear_sums();
    for (int tap = first_tap; tap < rolled(TAPS); tap += TAP_SPLIT) {
        int place[PIXELS];
        bool real[PIXELS];
        for (int p = 0; p < PIXELS; ++p) {
            ivec3 at = origin[p] + tap_offset(tap);
            real[p] = inside(at);
            place[p] = real[p] ? input_pixel(at) : 0;
        }
        for (int in_slice = first_in_slice; in_slice < rolled(IN_SLICES); in_slice += INPUT_SPLIT) {
            VECTOR x[PIXELS], rows[4];
            for (int p = 0; p < PIXELS; ++p) x[p] = only_if(real[p], load_src(n[p], own_group(), in_slice, place[p]));
            for (int s = 0; s < SLICES; ++s) {
                for (int k = 0; k < 4; ++k) rows[k] = or_zero(weight_row(s * SLICE_THREADS + own_slice(), tap, in_slice, k));
                accumulate(s, rows, x);
            }
            after_steps(++steps);
        }
    }
    store_sums();
}
#endif
