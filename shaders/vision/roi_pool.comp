#version 310 es
// RoiPool of src (BATCH, CHANNELS, IN_SIZE) into dst (REGIONS, CHANNELS, OUT_SIZE); sizes are (x, y). A region is cut
// into OUT_SIZE bins of at least one pixel. Each gives its maximum, or 0 if it lies outside the image. An invocation
// owns one slice of one bin.
#include "kernel.glsl"

vec4 load_src(int n, int slice, int pixel);
int load_region(int region, int part);  // the image, the first pixel, and the size
void store_dst(int region, int slice, int bin, vec4 value);

#define SLICES CEIL_DIV(CHANNELS, 4)
const int BINS = OUT_SIZE.x * OUT_SIZE.y;

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= REGIONS * SLICES * BINS) return;
    int bin = remainder(i, BINS), slice = remainder(quotient(i, BINS), SLICES), region = quotient(i, BINS * SLICES);
    int image = load_region(region, 0);
    ivec2 anchor = ivec2(load_region(region, 1), load_region(region, 2)),
          size = ivec2(load_region(region, 3), load_region(region, 4));
    ivec2 place = ivec2(remainder(bin, OUT_SIZE.x), quotient(bin, OUT_SIZE.x));
    ivec2 first = anchor + place * size / OUT_SIZE, end = max(anchor + (place + 1) * size / OUT_SIZE, first + 1);
    first = clamp(first, ivec2(0), IN_SIZE);
    ivec2 extent = clamp(end, ivec2(0), IN_SIZE) - first;
    if (uint(image) >= uint(BATCH) || extent.x * extent.y > MAX_PIXELS) {
        fault();
        return;
    }
    vec4 result = vec4(extent.x * extent.y > 0 ? -INFINITY : 0.0);
    for (int k = 0; k < extent.x * extent.y; ++k) {
        ivec2 at = first + ivec2(remainder(k, extent.x), quotient(k, extent.x));
        result = max(result, load_src(image, slice, at.y * IN_SIZE.x + at.x));
    }
    store_dst(region, slice, bin, result);
}
