#version 310 es
// A 2-D convolution (see product.glsl) through shared memory (see staging.glsl). A group's tile is a rectangle of one
// image. The group stages the whole patch of the source that lies under its windows, so it fetches no pixel twice.
// An invocation's pixels form a column. A step here is one column of the window for one input slice, so each source
// that an invocation reads serves several taps.
// A chunk has DEPTH input slices for each of INPUT_SPLIT parts. TAP_SPLIT parts share out the window's columns.
#include "product.glsl"

const ivec2 PATCH = (ivec2(PIXEL_THREADS, PIXELS) - 1) * STRIDE.xy + WINDOW.xy;
const int OWN_COLUMNS = WINDOW.x / TAP_SPLIT;
const int CHUNK_STEPS = DEPTH * OWN_COLUMNS, CHUNK = DEPTH * INPUT_SPLIT;
#define CHUNKS (CEIL_DIV(IN_SLICES, ZIPPED * CHUNK))
const int SOURCES = CHUNK * PATCH.y * PATCH.x, ROWS = 4 * CHUNK * TAPS * TILE_SLICES;

// Where (x, y, depth) and (row, tap, slice) lie in `scratch`. Pixels that are a stride apart lie side by side, and the odd
// pitches keep neighbouring invocations in different banks.
const int PHASE = CEIL_DIV(PATCH.x, STRIDE.x), LINE = PHASE * STRIDE.x, PLANE = (PATCH.y * LINE) | 1;
int source_place(ivec3 at) {
    return at.z * PLANE + at.y * LINE + remainder(at.x, STRIDE.x) * PHASE + quotient(at.x, STRIDE.x);
}

int row_place(ivec3 at) { return CHUNK * PLANE + (at.z * TAPS + at.y) * (4 * CHUNK + 1) + at.x; }

// Returns which of `count` vectors this invocation fetches with its load number `load`. Surplus loads repeat the last.
int share(int load, int count) {
    int index = load * THREADS + thread_index();
    return (load + 1) * THREADS <= count ? index : min(index, count - 1);
}

ivec3 source_share(int load) { return unflatten(share(load, SOURCES), ivec3(PATCH, CHUNK)); }
ivec3 row_share(int load) { return unflatten(share(load, ROWS), ivec3(4 * CHUNK, TAPS, TILE_SLICES)); }

bool exists(int in_slice) { return IN_SLICES % (ZIPPED * CHUNK) == 0 || in_slice < IN_SLICES; }

// A patch may reach past the source even where no window does.
Fetched fetch_source(int chunk, int load) {
    ivec3 own = source_share(load), at = ivec3(corner().xy * STRIDE.xy - PAD.xy + own.xy, 0);
    int in_slice = chunk * CHUNK + own.z;
    bool is_inside = uint(at.x) < uint(IN_SIZE.x) && uint(at.y) < uint(IN_SIZE.y);
    VECTOR value = load_src(corner().z, own_group(), exists(in_slice) ? in_slice : 0, is_inside ? input_pixel(at) : 0);
    return Fetched(value, is_inside && exists(in_slice));
}

Fetched fetch_row(int chunk, int load) {
    ivec3 own = row_share(load);
    int in_slice = chunk * CHUNK + (own.x >> 2);
    return only_if(exists(in_slice), weight_row(own.z, own.y, exists(in_slice) ? in_slice : 0, own.x & 3));
}

void multiply(int own_step) {
    int depth = quotient(own_step, OWN_COLUMNS) * INPUT_SPLIT + quotient(own_part(), TAP_SPLIT);
    int tap_x = remainder(own_step, OWN_COLUMNS) * TAP_SPLIT + remainder(own_part(), TAP_SPLIT);
    int top = source_place(ivec3(tap_x, 0, depth)) + own_pixel();
    ENTRY column[PATCH.y];
    for (int y = 0; y < PATCH.y; ++y) column[y] = ours(scratch)[top + y * LINE];
    for (int tap_y = 0; tap_y < WINDOW.y; ++tap_y) {
        ENTRY x[PIXELS], rows[4];
        for (int p = 0; p < PIXELS; ++p) x[p] = column[p * STRIDE.y + tap_y];
        for (int s = 0; s < SLICES; ++s) {
            int first = row_place(ivec3(4 * depth, tap_y * WINDOW.x + tap_x, s * SLICE_THREADS + own_slice()));
            for (int k = 0; k < 4; ++k) rows[k] = ours(scratch)[first + k];
            accumulate(s, rows, x);
        }
    }
}

#include "staging.glsl"
