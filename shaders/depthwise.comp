#version 310 es
// Depthwise convolution: dst[n, c, pixel] = sum over tap of weights[c, tap] * src[n, c, pixel + tap].
// An invocation owns one slice of four channels at ROWS pixels, one below the other, whose windows share their loads.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int n, int slice, int pixel);
VECTOR load_weights(int slice, int tap);
void store_dst(int n, int slice, int pixel, VECTOR value);

const int SLICES = CEIL_DIV(CHANNELS, 4);
const ivec3 STRIPS = ivec3(OUT_SIZE.x, CEIL_DIV(OUT_SIZE.y, ROWS), OUT_SIZE.z);
const int STRIP_AREA = STRIPS.x * STRIPS.y * STRIPS.z;

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= SLICES * BATCH * STRIP_AREA) return;
    int slice = quotient(i, BATCH * STRIP_AREA), n = remainder(quotient(i, STRIP_AREA), BATCH);
    ivec3 first = unflatten(remainder(i, STRIP_AREA), STRIPS) * ivec3(1, ROWS, 1);

    VECTOR sums[ROWS];
    for (int r = 0; r < ROWS; ++r) sums[r] = VECTOR(0);
    for (int tap = 0; tap < TAPS; ++tap) {
        VECTOR weights = load_weights(slice, tap);
        for (int r = 0; r < ROWS; ++r) {
            ivec3 at = (first + ivec3(0, r, 0)) * STRIDE - PAD + tap_offset(tap);
            bool real = inside(at) && (OUT_SIZE.y % ROWS == 0 || at.y < IN_SIZE.y);
            sums[r] += weights * (real ? load_src(n, slice, input_pixel(at)) : VECTOR(0));
        }
    }
    for (int r = 0; r < ROWS; ++r) {
        int y = first.y + r;
        if (OUT_SIZE.y % ROWS == 0 || y < OUT_SIZE.y) store_dst(n, slice, (first.z * OUT_SIZE.y + y) * OUT_SIZE.x + first.x, sums[r]);
    }
}
