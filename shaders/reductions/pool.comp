#version 310 es
// Pools (BATCH, CHANNELS, IN_SIZE) into (BATCH, CHANNELS, OUT_SIZE): the MAXIMUM, MEAN or sum of the elements under
// each window, without the padding. An invocation owns one slice at one pixel. SPLIT invocations share a large window.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int n, int slice, int pixel);
void store_dst(int n, int slice, int pixel, VECTOR value);

const int OUTPUTS = THREADS / SPLIT;
#define COUNT (CEIL_DIV(CHANNELS, 4) * BATCH * OUT_AREA)
const int STEPS = CEIL_DIV(TAPS, SPLIT), BATCHES = CEIL_DIV(STEPS, min(9, MAX_LOADS)), AT_ONCE = CEIL_DIV(STEPS, BATCHES);

BEGIN_SHARED
SHARED VECTOR partial[SPLIT > 1 ? THREADS : 1];
END_SHARED

VECTOR combine(VECTOR a, VECTOR b) {
    return MAXIMUM ? VECTOR(maximum(a.x, b.x), maximum(a.y, b.y), maximum(a.z, b.z), maximum(a.w, b.w)) : a + b;
}

// Returns the count that a mean divides by: the taps whose positions lie from COUNT_FROM up to COUNT_TO.
int counted(ivec3 origin) {
    ivec3 first = CEIL_DIV(max(COUNT_FROM - origin, 0), DILATION);
    ivec3 taps = max(min(CEIL_DIV(max(COUNT_TO - origin, 0), DILATION), WINDOW) - first, 0);
    return max(taps.x * taps.y * taps.z, 1);
}

void main() {
    int t = thread_index(), part = quotient(t, OUTPUTS);
    int wanted = group_index() * OUTPUTS + remainder(t, OUTPUTS), i = min(wanted, COUNT - 1);
    int slice = quotient(i, BATCH * OUT_AREA), n = remainder(quotient(i, OUT_AREA), BATCH), pixel = remainder(i, OUT_AREA);
    ivec3 origin = window_origin(pixel);

    // Taps are loaded in batches and without branches, so that a 3x3 window waits for memory once.
    VECTOR result = VECTOR(IDENTITY);
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        VECTOR values[AT_ONCE];
        for (int k = 0; k < AT_ONCE; ++k) {
            int tap = (batch * AT_ONCE + k) * SPLIT + (SPLIT == 1 ? 0 : part);
            ivec3 at = origin + tap_offset(tap);
            bool real = (BATCHES * AT_ONCE * SPLIT == TAPS || tap < TAPS) && inside(at);
            values[k] = mix(VECTOR(IDENTITY), load_src(n, slice, real ? input_pixel(at) : 0), bvec4(real));
        }
        for (int k = 0; k < AT_ONCE; ++k) result = combine(result, values[k]);
    }
    if (SPLIT > 1) {
        ours(partial)[t] = result;
        sync_shared();
        if (part > 0) return;
        for (int other = 1; other < rolled(SPLIT); ++other) result = combine(result, ours(partial)[other * OUTPUTS + t]);
    }
    if (wanted < COUNT) store_dst(n, slice, pixel, MEAN ? result / VECTOR(counted(origin)) : result);
}
