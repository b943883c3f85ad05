#version 310 es
// The convolution or matrix product of product.glsl for small GPUs, with hardly anything but loads and products in its
// inner loop. It computes its own addresses from strides, and uses no shared memory.
// An invocation owns a *strip* of PIXELS pixels, for SLICES output slices. A strip runs down a column of the image, so
// that one load serves up to ROWS rows of the window. A group has PIXEL_THREADS x SLICE_THREADS invocations. If
// SLICE_THREADS is 1, they all read the same weights, which Intel and AMD then fetch only once.
// A sum may be cut into PARTS by its input slices. Each part has groups of its own, and another kernel adds them up.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int place);
VECTOR load_weights(int place);  // four outputs of one input
void store_dst(int part, int n, int g, int slice, int pixel, VECTOR value);

int src_place(int n, int g, int slice) { return n * SRC_STRIDES.x + g * SRC_STRIDES.y + slice * SRC_STRIDES.z; }
int weights_place(int g, int slice, int tap, int i) {
    return g * WEIGHTS_STRIDES.x + slice * WEIGHTS_STRIDES.y + tap * WEIGHTS_STRIDES.z + i * WEIGHTS_STRIDES.w;
}

// Products are always computed in floating point. Sums of bytes move to integer totals after each RUN of input slices,
// before they could pass 2^24, so they are exact. Sums of HALVES move to float totals after each step.
#if HALVES
#define REAL mediump
#else
#define REAL highp
#endif

const int SUMS = PIXELS * SLICES;
const int OUT_SLICES = CEIL_DIV(OUTPUTS, 4);
const int SLICE_TILES = CEIL_DIV(OUT_SLICES, SLICES * SLICE_THREADS);
const int PART_SLICES = CEIL_DIV(INPUTS, 4) / PARTS;
const int RUNS = PART_SLICES / RUN;  // for each tap
#define STRIP_TILES (CEIL_DIV(BATCH * STRIPS, PIXEL_THREADS))

// The loads of one step lie SPACING rows apart.
const int SPACING = ROWS == 1 ? STRIDE.y : 1;
const int LOADS = ROWS == 1 ? PIXELS : (PIXELS - 1) * STRIDE.y + ROWS;

// Tiles overlap rather than hang over the end. So their loads lie at fixed distances, and only the outermost can fall into
// the padding.
#if POINTWISE  // the pixels have no neighbours, and a strip takes every PITCH-th
#define PITCH (quotient(OUT_AREA, PIXELS))
int first_pixel(int strip) { return strip; }
bool owns(int strip, int p) { return strip < PITCH || p == PIXELS - 1; }
#else
#define PITCH (OUT_SIZE.x)
int wanted_row(int strip) { return quotient(strip, PITCH) * PIXELS; }
int first_row(int strip) { return max(min(wanted_row(strip), OUT_SIZE.y - PIXELS), 0); }
int first_pixel(int strip) { return first_row(strip) * PITCH + remainder(strip, PITCH); }
bool owns(int strip, int p) { return first_row(strip) + p >= wanted_row(strip) && p < OUT_SIZE.y; }
#endif

bool is_in_row(int x) { return OVERHANG.x == 0 || uint(x) < uint(IN_SIZE.x); }
bool may_overhang(int load) { return load * SPACING < ROWS_ABOVE || (LOADS - 1 - load) * SPACING < ROWS_BELOW; }

#if HALVES
// Whether halves had the range for a total. A larger one may have overflowed on the way, and in a smaller one the
// coarse steps of subnormal halves would show.
bool suits_halves(vec4 total) {
    vec4 size = abs(total);
    float largest = max(max(size.x, size.y), max(size.z, size.w));
    bool is_finite = !any(isnan(total)) && largest < 16384.0;
    return is_finite && (largest == 0.0 || largest >= 1.0 / 256.0);
}

// Reads the original source, even where load_src() reads a padded copy. In that copy, pixel (0, 0) lies at MARGIN.
vec4 load_given(int n, int g, int slice, int pixel);

// Computes one result again in float32. It is slow, and serves only where halves lacked the range.
vec4 sum_in_floats(int part, int n, int g, int slice, int pixel) {
    vec4 sum = vec4(0.0);
    for (int step = 0; step < rolled(TAPS * PART_SLICES); ++step) {
        int tap = quotient(step, PART_SLICES), in_slice = part * PART_SLICES + remainder(step, PART_SLICES);
        ivec2 at = (window_origin(pixel) + tap_offset(tap) - MARGIN).xy;
        bool is_real = all(lessThan(uvec2(at), uvec2(GIVEN_SIZE.xy)));
        vec4 x = only_if(is_real, load_given(n, g, in_slice, is_real ? at.y * GIVEN_SIZE.x + at.x : 0));
        for (int k = 0; k < INPUT_LANES; ++k) sum += load_weights(weights_place(g, slice, tap, 4 * in_slice + k)) * x[k];
    }
    return sum;
}
#endif

// A Share is what one invocation computes. Past the end it repeats the last strip or slices, and stores nothing.
struct Share {
    int part, n, g, strip, first_slice, wanted_slice;
    bool has_strip;
};

Share share_of(int group, int thread) {
    Share own;
    int tile = quotient(group, SLICE_TILES), plane = GROUPS * PARTS == 1 ? 0 : quotient(tile, STRIP_TILES);
    own.part = PARTS == 1 ? 0 : quotient(plane, GROUPS);
    own.g = remainder(plane, GROUPS);
    int slice_thread = SLICE_THREADS == 1 ? 0 : quotient(thread, PIXEL_THREADS);
    own.wanted_slice = (remainder(group, SLICE_TILES) * SLICE_THREADS + slice_thread) * SLICES;
    own.first_slice = min(own.wanted_slice, OUT_SLICES - SLICES);
    int strip = (tile - plane * STRIP_TILES) * PIXEL_THREADS + remainder(thread, PIXEL_THREADS);
    own.has_strip = strip < BATCH * STRIPS;
    strip = min(strip, BATCH * STRIPS - 1);
    own.n = BATCH == 1 ? 0 : quotient(strip, STRIPS);
    own.strip = strip - own.n * STRIPS;
    return own;
}

REAL vec4 sums[SUMS];
VECTOR totals[SUMS];

void move_to_totals() {
    for (int k = 0; k < SUMS; ++k) {
        totals[k] += VECTOR(sums[k]);
        sums[k] = vec4(0.0);
    }
}

// Adds the products of one input slice. Each source is loaded only when a row first needs it, which spares registers.
void accumulate(int src, int offsets[LOADS], bool is_real[LOADS], int weights) {
    REAL vec4 x[LOADS];
    for (int r = 0; r < ROWS; ++r) {
        for (int j = 0; j < LOADS; ++j) {
            int first_row = ROWS == 1 ? 0 : j < PIXELS * STRIDE.y ? j % STRIDE.y : j - (PIXELS - 1) * STRIDE.y;
            if (first_row == r) {
                REAL vec4 loaded = vec4(load_src(src + offsets[j]));
                x[j] = mix(vec4(0.0), loaded, bvec4(is_real[j]));
            }
        }
        for (int s = 0; s < SLICES; ++s) {
            for (int k = 0; k < INPUT_LANES; ++k) {
                REAL vec4 four = vec4(load_weights(weights + weights_place(0, s, r * WINDOW.x, k)));
                for (int p = 0; p < PIXELS; ++p) sums[s * PIXELS + p] += four * x[ROWS == 1 ? p : p * STRIDE.y + r][k];
            }
        }
    }
}

#if HALVES
// Takes DEPTH input slices. Rounding errors grow with the length of a sum, so where a slice has several rows, its
// products are first added up by themselves.
void one_step(int src, int offsets[LOADS], bool is_real[LOADS], int weights) {
    mediump vec4 earlier[SUMS];
    for (int d = 0; d < DEPTH; ++d) {
        accumulate(src + src_place(0, 0, d), offsets, is_real, weights + weights_place(0, 0, 0, 4 * d));
        for (int k = 0; k < SUMS && ROWS > 1; ++k) {
            earlier[k] = d == 0 ? sums[k] : earlier[k] + sums[k];
            sums[k] = d == DEPTH - 1 ? earlier[k] : vec4(0.0);
        }
    }
    move_to_totals();
}
#else
#define one_step accumulate
#endif

// The totals queue up for the store (see kernel.glsl).
void store_totals(Share own) {
    for (int k = 0; k < rolled(SUMS); ++k) {
        int slice = own.first_slice + quotient(k, PIXELS), p = remainder(k, PIXELS);
        if (own.has_strip && slice >= own.wanted_slice && owns(own.strip, p)) {
            int pixel = first_pixel(own.strip) + p * PITCH;
            VECTOR total = totals[0];
#if HALVES
            if (!suits_halves(total)) total = sum_in_floats(own.part, own.n, own.g, slice, pixel);
#endif
            store_dst(own.part, own.n, own.g, slice, pixel, total);
        }
        for (int later = 1; later < SUMS; ++later) totals[later - 1] = totals[later];
    }
}

void main() {
    for (int k = 0; k < SUMS; ++k) {
        sums[k] = vec4(0.0);
        totals[k] = VECTOR(0);
    }

    Share own = share_of(group_index(), thread_index());
    ivec3 origin = window_origin(first_pixel(own.strip));
    int spacing = (POINTWISE == 1 ? PITCH : SPACING * IN_SIZE.x) * SRC_STRIDES.w;
    for (int pass = 0; pass < rolled(TAPS / ROWS * RUNS); ++pass) {
        int tap = quotient(pass, RUNS), in_slice = own.part * PART_SLICES + remainder(pass, RUNS) * RUN;
        ivec3 at = origin + tap_offset(tap);
        bool has_column = is_in_row(at.x);
        int corner = input_pixel(ivec3(SKIPS_PADDING || has_column ? at.x : 0, at.yz)) * SRC_STRIDES.w;
        int offsets[LOADS];
        bool is_real[LOADS];
        for (int j = 0; j < LOADS; ++j) {
            bool has_row = !may_overhang(j) || uint(at.y + j * SPACING) < uint(IN_SIZE.y);
            offsets[j] = has_row ? j * spacing : -corner;
            is_real[j] = has_row && (SKIPS_PADDING || has_column);
        }
        if (!SKIPS_PADDING || has_column) {
            int src = src_place(own.n, own.g, in_slice) + corner;
            int weights = weights_place(own.g, own.first_slice, tap, 4 * in_slice);
            int steps = rolled(RUN / DEPTH);
            do {
                one_step(src, offsets, is_real, weights);
                src += src_place(0, 0, DEPTH);
                weights += weights_place(0, 0, 0, 4 * DEPTH);
            } while (--steps > 0);
        }
        if (IN_RUNS) move_to_totals();
    }
    if (HALVES == 0 && !IN_RUNS) {
        for (int k = 0; k < SUMS; ++k) totals[k] = VECTOR(sums[k]);
    }
    // The share is worked out anew, so that it takes no registers during the loop.
    store_totals(share_of(opaque(group_index(), 1), opaque(thread_index(), 1)));
}
