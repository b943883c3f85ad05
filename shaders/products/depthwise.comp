#version 310 es
// A depthwise convolution of (BATCH, CHANNELS, IN_SIZE) into (BATCH, CHANNELS, OUT_SIZE):
//   dst[n, c, pixel] = sum over tap of weights[c, tap] * src[n, c, pixel + tap]
// An invocation owns one slice at one pixel.
#include "kernel.glsl"
#include "window.glsl"
#include "depthwise.glsl"

VECTOR load_src(int n, int slice, int pixel);
void store_dst(int n, int slice, int pixel, VECTOR value);

VECTOR under_window(int n, int slice, ivec3 at) {
    return only_if(inside(at), load_src(n, slice, inside(at) ? input_pixel(at) : 0));
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= CEIL_DIV(CHANNELS, 4) * BATCH * OUT_AREA) return;
    int slice = quotient(i, BATCH * OUT_AREA), n = remainder(quotient(i, OUT_AREA), BATCH), pixel = remainder(i, OUT_AREA);
    store_dst(n, slice, pixel, depthwise(n, slice, pixel));
}
