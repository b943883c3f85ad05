#version 310 es
// RoiAlign of src (BATCH, CHANNELS, IN_SIZE) into dst (REGIONS, CHANNELS, OUT_SIZE); sizes are (x, y). A region is cut
// into OUT_SIZE bins. Each is the mean, or the MAXIMUM, of bilinear samples on a grid inside it. The grid has SAMPLES
// points a side, or if that is 0 about one for each pixel. An invocation owns one slice of one bin.
#include "kernel.glsl"

vec4 load_src(int n, int slice, int pixel);
float load_region(int region, int part);  // the low corner, the high one, and the image
void store_dst(int region, int slice, int bin, vec4 value);

#define SLICES CEIL_DIV(CHANNELS, 4)
const int BINS = OUT_SIZE.x * OUT_SIZE.y;

// With MAXIMUM, the largest of the four weighted neighbours, as ONNX defines it.
vec4 sample_at(int n, int slice, vec2 at) {
    bool is_inside = all(greaterThanEqual(at, vec2(-1.0))) && all(lessThanEqual(at, vec2(IN_SIZE)));
    at = is_inside ? clamp(at, vec2(0.0), vec2(IN_SIZE - 1)) : vec2(0.0);
    ivec2 low = ivec2(at), high = min(low + 1, IN_SIZE - 1);
    vec2 share = at - vec2(low);
    vec4 result = vec4(MAXIMUM ? -INFINITY : 0.0);
    for (int corner = 0; corner < rolled(4); ++corner) {
        bvec2 is_high = bvec2(corner & 1, corner & 2);
        ivec2 pixel = ivec2(is_high.x ? high.x : low.x, is_high.y ? high.y : low.y);
        vec2 weights = mix(1.0 - share, share, is_high);
        vec4 value = weights.x * weights.y * load_src(n, slice, pixel.y * IN_SIZE.x + pixel.x);
        result = MAXIMUM ? max(result, value) : result + value;
    }
    return only_if(is_inside, result);
}

// Returns a bin's size in pixels, rounded up. A GPU's quotient can be a little off, which must not add a sample where
// the pixels divide evenly.
vec2 pixels_in_bin(vec2 size) {
    vec2 nearest = roundEven(size / vec2(OUT_SIZE));
    return max(nearest + vec2(greaterThan(size, nearest * vec2(OUT_SIZE))), 0.0);
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= REGIONS * SLICES * BINS) return;
    int bin = remainder(i, BINS), slice = remainder(quotient(i, BINS), SLICES), region = quotient(i, BINS * SLICES);
    vec2 low = vec2(load_region(region, 0), load_region(region, 1)) * SCALE - SHIFT;
    vec2 size = vec2(load_region(region, 2), load_region(region, 3)) * SCALE - SHIFT - low;
    size = SHIFT > 0.0 ? size : max(size, 1.0);
    vec2 bin_size = size / vec2(OUT_SIZE);
    vec2 grid = SAMPLES > 0 ? vec2(SAMPLES) : pixels_in_bin(size);
    float image = load_region(region, 4);
    if (!(image >= 0.0 && image < float(BATCH) && grid.x * grid.y <= float(MAX_SAMPLES))) {
        fault();
        return;
    }

    int columns = int(grid.x), count = int(grid.x * grid.y);
    vec2 corner = low + vec2(remainder(bin, OUT_SIZE.x), quotient(bin, OUT_SIZE.x)) * bin_size;
    vec4 result = vec4(0.0);
    for (int k = 0; k < count; ++k) {
        vec2 point = vec2(remainder(k, columns), quotient(k, columns)) + 0.5;
        vec4 value = sample_at(int(image), slice, corner + point * bin_size / grid);
        result = !MAXIMUM ? result + value : k == 0 ? value : max(result, value);
    }
    store_dst(region, slice, bin, MAXIMUM ? result : result / float(max(count, 1)));
}
