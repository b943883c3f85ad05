#version 310 es
// One of the three transforms of winograd.glsl, as a kernel of its own; STAGE says which. A batched matrix product runs
// between them. An *item* is a patch, a window of weights or a patch's sums, for one slice, and there are ITEMS of
// them. An invocation owns one row of an item's result, which takes few registers.
#define PATCH_STAGE 0
#define WINDOW_STAGE 1
#define SUM_STAGE 2
#define STORES_RESULTS (STAGE == SUM_STAGE)
#include "winograd.glsl"

// An item is named by (number, slice, channel group), and a window's number is its input channel. In a 3-D convolution,
// the inputs come once for each plane of the window. Patches are taken in bands, to bound the scratch memory, and their
// numbers count from `band_start`.
#if STAGE != WINDOW_STAGE
uniform int band_start;
#endif

#if STAGE == PATCH_STAGE
vec4 load_src(int n, int g, int slice, int pixel);
void store_points(int point, int g, int slice, int number, vec4 value);
const ivec2 GIVEN = ivec2(SPAN), MADE = ivec2(SPAN);

void transform(inout vec4 line[SPAN], int axis) { transform_source(line); }

// Columns outside the source hold anything, until `main` clears their sums. That leaves registers for a row's loads.
vec4 given(ivec3 item, int x, int y) {
    ivec4 origin = block_origin(band_start + item.x);
    int plane = WINDOW.z == 1 ? 0 : quotient(item.y, IN_SLICES);
    ivec3 at = origin.xyz * STRIDE - PAD + ivec3(x, y, plane) * DILATION;
    at.x = max(min(at.x, IN_SIZE.x - 1), 0);
    bool is_real = uint(at.y) < uint(IN_SIZE.y) && (OVERHANG.z == 0 || uint(at.z) < uint(IN_SIZE.z));
    return only_if(is_real, load_src(origin.w, item.z, item.y - plane * IN_SLICES, is_real ? input_pixel(at) : 0));
}

#elif STAGE == WINDOW_STAGE
vec4 load_weights(int g, int slice, int tap, int i);
void store_points(int point, int g, int slice, int i, vec4 value);
const ivec2 GIVEN = WINDOW.xy, MADE = ivec2(SPAN);

void transform(inout vec4 line[SPAN], int axis) { transform_weights(line, axis == 0 ? GIVEN.x : GIVEN.y); }

vec4 given(ivec3 item, int x, int y) {
    int plane = WINDOW.z == 1 ? 0 : quotient(item.x, 4 * IN_SLICES), i = item.x - plane * 4 * IN_SLICES;
    bool is_real = INPUTS % 4 == 0 || i < INPUTS;
    return only_if(is_real, load_weights(item.z, item.y, (plane * GIVEN.y + y) * GIVEN.x + x, is_real ? i : 0));
}

#else
vec4 load_points(int point, int g, int slice, int number);
void store_dst(int n, int g, int slice, int pixel, vec4 value);
const ivec2 GIVEN = ivec2(SPAN), MADE = BLOCK;

void transform(inout vec4 line[SPAN], int axis) { transform_sums(line, axis == 0 ? MADE.x : MADE.y); }
vec4 given(ivec3 item, int x, int y) { return load_points(y * SPAN + x, item.z, item.y, item.x); }
#endif

// The results queue up, so that their long store stays in a loop.
void store_row(ivec3 item, int y, vec4 line[SPAN]) {
#if STORES_RESULTS
    if (band_start + item.x >= ALL_PATCHES) return;
    ivec4 origin = block_origin(band_start + item.x);
    for (int x = 0; x < unknown(MADE.x); ++x) {
        ivec3 at = moved(origin.xyz, x, y);
        if (!is_within(at, OUT_SIZE)) break;
        store_dst(origin.w, item.z, item.y, output_pixel(at), repaired(origin.w, item.z, item.y, at, line[0]));
        for (int later = 1; later < MADE.x; ++later) line[later - 1] = line[later];
    }
#else
    for (int x = 0; x < SPAN; ++x) store_points(y * SPAN + x, item.z, item.y, item.x, line[x]);
#endif
}

// Returns the weight that a row of the given item has in a row of the result.
float share_in(int row, int given_row) {
    vec4 line[SPAN];
    for (int y = 0; y < SPAN; ++y) line[y] = vec4(y == given_row);
    transform(line, 1);
    float share = line[0].x;
    for (int y = 1; y < MADE.y; ++y) share = mix(share, line[y].x, y == row);
    return share;
}

void main() {
    int index = quotient(group_index(), MADE.y) * THREADS + thread_index(), row = remainder(group_index(), MADE.y);
    if (index >= ITEMS.x * ITEMS.y * ITEMS.z) return;
    ivec3 item = unflatten(index, ITEMS);

    // Of six given rows, the first counts only in the first row of the result, and the last only in the last.
    // Where the loop is unrolled, it is quicker to load them all at once.
    const bool SKIPS = FRUGAL == 1 && GIVEN.y == SPAN;
    int first = SKIPS && row > 0 ? 1 : 0, end = SKIPS && row < MADE.y - 1 ? SPAN - 1 : GIVEN.y;
    vec4 line[SPAN];
    for (int x = 0; x < SPAN; ++x) line[x] = vec4(0.0);
    for (int y = first; y < rolled(end); ++y) {
        float share = share_in(row, y);
        for (int x = 0; x < GIVEN.x; ++x) line[x] += share * given(item, x, y);
    }
#if STAGE == PATCH_STAGE
    int left = block_origin(band_start + item.x).x * STRIDE.x - PAD.x;
    for (int x = 0; x < SPAN; ++x) line[x] = only_if(uint(left + x * DILATION.x) < uint(IN_SIZE.x), line[x]);
#endif
    transform(line, 0);
    store_row(item, row, line);
}
