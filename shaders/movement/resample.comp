#version 310 es
// Resizes or pads src (BATCH, CHANNELS, IN_SIZE) into dst (BATCH, CHANNELS, OUT_SIZE), by tables that the host made.
// Along each axis, output i has TAPS entries in the tables, from FIRST_TAP + i * TAPS on. An entry is an input index,
// or a negative number for the value FILL, and if WEIGHTED also a weight. Sizes are (x, y, z); an axis with no taps is
// absent.
// An invocation owns one slice at one pixel. If FLAT, the tensors are (BATCH, pixels, CHANNELS) instead, and it owns
// four neighbouring elements.
#include "kernel.glsl"

#if FLAT
SCALAR load_element(int n, int pixel, int channel);
VECTOR load_src(int n, int channel, int pixel) { return VECTOR(load_element(n, pixel, channel)); }
void store_dst(int quad, VECTOR value);
#else
VECTOR load_src(int n, int slice, int pixel);
void store_dst(int n, int slice, int pixel, VECTOR value);
#endif
int load_index(int entry);
#if WEIGHTED
SCALAR load_weight(int entry);
#else
SCALAR load_weight(int entry) { return SCALAR(1); }
#endif

#define SLICES (CEIL_DIV(CHANNELS, 4))
#define OUT_AREA (OUT_SIZE.x * OUT_SIZE.y * OUT_SIZE.z)
const ivec3 STEPS = max(TAPS, 1);

VECTOR resampled(int n, int slice, int pixel) {
    int row = quotient(pixel, OUT_SIZE.x);
    ivec3 first = FIRST_TAP
                + TAPS * ivec3(remainder(pixel, OUT_SIZE.x), remainder(row, OUT_SIZE.y), quotient(row, OUT_SIZE.y));

    VECTOR result = VECTOR(0);
    for (int tap = 0; tap < rolled(STEPS.x * STEPS.y * STEPS.z); ++tap) {
        ivec3 entry = first + ivec3(tap % STEPS.x, tap / STEPS.x % STEPS.y, tap / (STEPS.x * STEPS.y));
        ivec3 at = ivec3(load_index(entry.x), TAPS.y > 0 ? load_index(entry.y) : 0, TAPS.z > 0 ? load_index(entry.z) : 0);
        SCALAR weight = load_weight(entry.x);
        if (TAPS.y > 0) weight *= load_weight(entry.y);
        if (TAPS.z > 0) weight *= load_weight(entry.z);
        bool outside = FILLS && (at.x | at.y | at.z) < 0;
        VECTOR value = load_src(n, slice, outside ? 0 : (at.z * IN_SIZE.y + at.y) * IN_SIZE.x + at.x);
        value = mix(value, VECTOR(FILL), bvec4(outside));
        result = WEIGHTED == 0 ? value : result + weight * only_if(weight != SCALAR(0), value);
    }
    return result;
}

void main() {
    int i = group_index() * THREADS + thread_index();
#if FLAT
    int size = BATCH * OUT_AREA * CHANNELS;
    if (i >= CEIL_DIV(size, 4)) return;
    VECTOR results = VECTOR(0);
    for (int lane = 0; lane < rolled(4); ++lane) {
        int element = size % 4 == 0 ? 4 * i + lane : min(4 * i + lane, size - 1), place = quotient(element, CHANNELS);
        VECTOR result = resampled(quotient(place, OUT_AREA), remainder(element, CHANNELS), remainder(place, OUT_AREA));
        results = VECTOR(results.yzw, result.x);
    }
    store_dst(i, results);
#else
    if (i >= BATCH * SLICES * OUT_AREA) return;
    int n = quotient(i, SLICES * OUT_AREA);
    int slice = remainder(SLICES_ADJACENT ? i : quotient(i, OUT_AREA), SLICES);
    int pixel = remainder(SLICES_ADJACENT ? quotient(i, SLICES) : i, OUT_AREA);
    store_dst(n, slice, pixel, resampled(n, slice, pixel));
#endif
}
