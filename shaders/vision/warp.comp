#version 310 es
// Warps an image (see image.glsl) into one of OUT_SIZE. Each pixel of dst samples a position in src, which comes from
// two MAPS, or else from an affine or perspective matrix. elements.glsl shares out the elements.
// Pixel centres are whole numbers. The sample is the pixel at or before the position, or with BILINEAR a blend of four.
#include "kernel.glsl"
#include "image.glsl"
#include "elements.glsl"

float load_src(int index);
float load_x(int index);  // a map; or the matrix, column by column
#if MAPS
float load_y(int pixel);

vec2 source_of(int pixel) { return vec2(load_x(pixel), load_y(pixel)); }
#else
const int ROWS = IS_PERSPECTIVE ? 3 : 2;

float row_times(int row, vec2 at) { return load_x(row) * at.x + load_x(ROWS + row) * at.y + load_x(2 * ROWS + row); }

vec2 source_of(int pixel) {
    vec2 at = vec2(position_of(pixel, OUT_SIZE.x)), source = vec2(row_times(0, at), row_times(1, at));
    if (!IS_PERSPECTIVE) return source;
    float depth = row_times(ROWS - 1, at);
    return depth == 0.0 ? vec2(-INFINITY) : vec2(divide(source.x, depth), divide(source.y, depth));
}
#endif

float sample_at(ivec2 at, int channel) { return bordered(load_src(element_at(at, channel)), at); }

// Equal ends give exactly themselves, so that truncation never darkens a flat area.
float blend(float a, float b, float share) { return share == 0.0 ? a : a + share * opaque(b - a, 1); }

float element(int index) {
    int channel = remainder(index, CHANNELS);
    vec2 source = source_of(quotient(index, CHANNELS));
    source = clamp(mix(source, vec2(-2.0), isnan(source)), vec2(-2.0), vec2(SIZE + 1));
    ivec2 at = ivec2(floor(source));
    if (!BILINEAR) return sample_at(at, channel);
    vec2 share = source - floor(source);
    float upper = blend(sample_at(at, channel), sample_at(at + ivec2(1, 0), channel), share.x);
    float lower = blend(sample_at(at + ivec2(0, 1), channel), sample_at(at + ivec2(1, 1), channel), share.x);
    return blend(upper, lower, share.y);
}
