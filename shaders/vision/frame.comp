#version 310 es
// Cuts pictures of OUT_SIZE out of a camera's frame (see planes.glsl), one for each of the REGIONS. A region is a 2x3
// matrix that maps a picture's pixel to a position in the frame. An invocation owns one pixel of a picture.
// It reads only the frame's pixels under a triangle filter, and first turns each into whole numbers of RGB, or of grey
// if IS_GREY. The filter reaches one pixel. With ANTIALIAS it reaches as far as the picture's pixels are apart, and
// each row is rounded, as Pillow's are. What lies outside the frame is FILL: tap by tap if it BLENDS, and else pixel by
// pixel.
#include "kernel.glsl"
#include "planes.glsl"

float load_region(int n, int row, int column);
void store_dst(int n, int pixel, int slice, vec4 value);

#define PIXELS (OUT_SIZE.x * OUT_SIZE.y)
const mat4x3 TO_RGB = mat4x3(MATRIX);
const vec3 OUTSIDE = vec3(FILL);

vec3 rounded(vec3 colour) { return floor(colour + 0.5001); }

vec3 colour_at(ivec2 at) {
    vec3 colour = vec3(samples_at(at).xyz);
    if (IS_YUV) colour = rounded(clamp(TO_RGB * vec4(max(colour.x, BLACK), colour.yz, 1.0), 0.0, 255.0));
    ivec3 luma = ivec3(colour) * ivec3(19595, 38470, 7471);
    return IS_GREY ? vec3((luma.r + luma.g + luma.b + 32768) >> 16) : colour;
}

// Returns the weight of the tap at `place` on an axis of that `size`.
float weight_of(int place, int size, float centre, float reach) {
    float weight = max(1.0 - abs(float(place) - centre) / reach, 0.0);
    return BLENDS || uint(place) < uint(size) ? weight : 0.0;
}

vec3 filtered(vec2 centre, vec2 reach) {
    ivec2 first = ivec2(floor(centre - reach)) + 1;
    ivec2 taps = ANTIALIAS ? ivec2(ceil(2.0 * reach)) : ivec2(rolled(2));
    vec4 sum = vec4(0.0);  // the last lane sums the weights
    for (int down = 0; down < taps.y; ++down) {
        vec4 row = vec4(0.0);
        for (int across = 0; across < taps.x; ++across) {
            ivec2 at = first + ivec2(across, down);
            vec3 colour = mix(OUTSIDE, colour_at(at), bvec3(all(lessThan(uvec2(at), uvec2(SIZE)))));
            row += weight_of(at.x, SIZE.x, centre.x, reach.x) * vec4(colour, 1.0);
        }
        vec3 mean = row.rgb / max(row.a, 1e-9);
        sum += weight_of(first.y + down, SIZE.y, centre.y, reach.y) * vec4(ANTIALIAS ? rounded(mean) : mean, 1.0);
    }
    return rounded(sum.rgb / max(sum.a, 1e-9));
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= REGIONS * PIXELS) return;
    int n = quotient(i, PIXELS), pixel = i - n * PIXELS, y = quotient(pixel, OUT_SIZE.x);
    vec3 own = vec3(pixel - y * OUT_SIZE.x, y, 1.0);
    vec3 for_x = vec3(load_region(n, 0, 0), load_region(n, 0, 1), load_region(n, 0, 2));
    vec3 for_y = vec3(load_region(n, 1, 0), load_region(n, 1, 1), load_region(n, 1, 2));
    vec2 centre = vec2(dot(for_x, own), dot(for_y, own));
    vec2 reach = ANTIALIAS ? max(vec2(length(for_x.xy), length(for_y.xy)), 1.0) : vec2(1.0);
    if (any(isnan(centre)) || any(isinf(centre)) || !(4.0 * reach.x * reach.y <= float(MAX_TAPS))) {
        fault();
        return;
    }
    vec2 margin = BLENDS ? reach : vec2(0.5);
    bool is_seen = all(greaterThan(centre, -margin)) && all(lessThan(centre, vec2(SIZE - 1) + margin));
    vec3 colour = filtered(is_seen ? centre : vec2(0.0), reach);
    store_dst(n, pixel, 0, vec4(mix(OUTSIDE, colour, bvec3(is_seen)), 0.0));
}
