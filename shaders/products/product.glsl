// What the convolution shaders share. They compute a grouped convolution, and a matrix product as its 1x1 case:
//   dst[n, g, o, pixel] = sum over tap and i of weights[g, o, tap, i] * src[n, g, i, pixel + tap]
// for BATCH images n, GROUPS channel groups g, OUTPUTS channels o and INPUTS channels i. window.glsl has the geometry.
//
// An invocation adds up PIXELS x SLICES vectors of results. A group has PIXEL_THREADS x SLICE_THREADS such invocations,
// which cover its *tile*; neighbouring invocations own neighbouring pixels. A late layer at batch 1 has too few results
// to fill a GPU, so a group may have SPLIT times as many invocations, each of which adds up one *part* of the sums.
// A *step* of a sum multiplies one input slice of one tap by a 4x4 block of weights.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int n, int g, int slice, int pixel);
// A vector of weights is four outputs of one input, or if WEIGHTS_BY_INPUT four inputs of one output, whichever lie
// together in memory.
#ifdef BITS
#include "packed_weights.glsl"
#else
VECTOR load_weights(int g, int o, int tap, int i);
#endif
void expect_dst(int n, int g, int slice, int pixel);  // starts the loads that the next store needs
void store_dst(int n, int g, int slice, int pixel, TOTAL value);  // TOTAL is ivec4 where floats stand for integers

// If SEPARABLE, the window belongs to a depthwise convolution in front, and the product itself is 1x1.
const int SUM_TAPS = SEPARABLE == 1 ? 1 : TAPS;
#define IN_SLICES (CEIL_DIV(INPUTS, 4))
#define OUT_SLICES (CEIL_DIV(OUTPUTS, 4))
#define ALL_PIXELS (BATCH * OUT_AREA)
#if IN_COLUMNS  // a tile is a rectangle of one image
#define PATCHES (ivec3(CEIL_DIV(OUT_SIZE.x, PIXEL_THREADS), CEIL_DIV(OUT_SIZE.y, PIXELS), BATCH))
#define PIXEL_TILES (PATCHES.x * PATCHES.y * BATCH)
#else
#define PIXEL_TILES (CEIL_DIV(ALL_PIXELS, TILE_PIXELS))
#endif
const int TILE_PIXELS = PIXELS * PIXEL_THREADS;
const int TILE_SLICES = SLICES * SLICE_THREADS;
#define SLICE_TILES (CEIL_DIV(OUT_SLICES, TILE_SLICES))
const int PART_THREADS = PIXEL_THREADS * SLICE_THREADS;
const int SPLIT = TAP_SPLIT * INPUT_SPLIT;
const int SUMS = SLICES * PIXELS;

// An ENTRY is what shared memory holds of an operand: a vector, or with HALVES four pairs of halves (see halves.glsl).
#if HALVES
#define ENTRY uvec4
#define entry_of_sum floatBitsToUint
#define sum_of_entry uintBitsToFloat
#else
#define ENTRY VECTOR
#define entry_of_sum(sum) (sum)
#define sum_of_entry(entry) (entry)
#endif
const int ZIPPED = 1 + HALVES;  // the chunks that shared memory holds at a time

BEGIN_SHARED
SHARED ENTRY scratch[SCRATCH];
#if HALVES
SHARED uint verdict;
#endif
END_SHARED

// NVIDIA's shared memory is twice as fast where invocation t reads what t ^ 1 or t ^ 2 reads. So if PAIRED, t ^ 1 has
// the same pixels as t, and t ^ 2 the same weights.
int pixel_thread(int t) { return remainder(PAIRED ? t >> 1 : t, PIXEL_THREADS); }
int slice_thread(int t) {
    int later = remainder(quotient(t, PIXEL_THREADS), SLICE_THREADS);
    return PAIRED ? (later & ~1) | (t & 1) : later;
}

int own_pixel() { return pixel_thread(thread_index()); }
int own_slice() { return slice_thread(thread_index()); }
int own_part() { return SPLIT == 1 ? 0 : quotient(thread_index(), PART_THREADS); }
int own_group() { return GROUPS == 1 ? 0 : quotient(group_index(), PIXEL_TILES * SLICE_TILES); }
int pixel_tile() { return remainder(quotient(group_index(), SLICE_TILES), PIXEL_TILES); }
int first_pixel() { return pixel_tile() * TILE_PIXELS; }
int first_slice() { return remainder(group_index(), SLICE_TILES) * TILE_SLICES; }

// A Fetched is a vector that may still be on its way from memory, and whether it is real or padding. Any use of the
// value waits for the load, so a kernel that fetches ahead zeroes the padding as late as it can.
struct Fetched {
    VECTOR value;
    bool is_real;
};

VECTOR or_zero(Fetched fetched) { return only_if(fetched.is_real, fetched.value); }
Fetched only_if(bool wanted, Fetched fetched) { return Fetched(fetched.value, wanted && fetched.is_real); }

Fetched fetch_pixel(int n, int slice, ivec3 at) {
    return Fetched(load_src(n, own_group(), slice, inside(at) ? input_pixel(at) : 0), inside(at));
}

VECTOR under_window(int n, int slice, ivec3 at) { return or_zero(fetch_pixel(n, slice, at)); }

#if SEPARABLE
#include "depthwise.glsl"
VECTOR finish_depthwise(int n, int slice, int pixel, VECTOR sum);

Fetched factor(int n, int slice, int pixel, int tap) {
    return Fetched(finish_depthwise(n, slice, pixel, depthwise(n, slice, pixel)), true);
}
#else
Fetched factor(int n, int slice, int pixel, int tap) {
    return fetch_pixel(n, slice, window_origin(pixel) + tap_offset(tap));
}
#endif

// In the next three functions, `pixel` and `slice` count within the group's tile. Those past the end of the tensor
// repeat the last one, and are never stored.
ivec2 image_and_pixel(int pixel) {
    pixel += first_pixel();
    if (ALL_PIXELS % TILE_PIXELS != 0) pixel = min(pixel, ALL_PIXELS - 1);
    int n = BATCH == 1 ? 0 : quotient(pixel, OUT_AREA);
    return ivec2(n, pixel - n * OUT_AREA);
}

Fetched source(int pixel, int tap, int in_slice) {
    ivec2 at = image_and_pixel(pixel);
    return factor(at.x, in_slice, at.y, tap);
}

// Fetches row k of the 4x4 block of weights between an input slice and an output slice.
Fetched weight_row(int slice, int tap, int in_slice, int k) {
    slice += first_slice();
    if (OUT_SLICES % TILE_SLICES != 0) slice = min(slice, OUT_SLICES - 1);
    int o = WEIGHTS_BY_INPUT ? 4 * slice + k : slice, i = WEIGHTS_BY_INPUT ? in_slice : 4 * in_slice + k;
    bool real = WEIGHTS_BY_INPUT ? OUTPUTS % 4 == 0 || o < OUTPUTS : INPUTS % 4 == 0 || i < INPUTS;
    return Fetched(load_weights(own_group(), real ? o : 0, tap, real ? i : 0), real);
}

// Rounding errors grow with the length of a sum, so a long one is added up IN_BLOCKS.
const int BLOCK_STEPS = 64;
VECTOR sums[SUMS], earlier_blocks[SUMS];

void clear_sums() {
    for (int k = 0; k < SUMS; ++k) sums[k] = earlier_blocks[k] = VECTOR(0);
}

void after_steps(int count) {
    if (!IN_BLOCKS || remainder(count, BLOCK_STEPS) != 0) return;
    for (int k = 0; k < SUMS; ++k) {
        earlier_blocks[k] += sums[k];
        sums[k] = VECTOR(0);
    }
}

#if HALVES
#include "halves.glsl"
#else
void add_products(int k, VECTOR weights, SCALAR x) { sums[k] += weights * x; }
#endif

// Returns the four outputs' weights for input k of a block.
ENTRY of_input(ENTRY rows[4], int k) {
    return WEIGHTS_BY_INPUT ? ENTRY(rows[0][k], rows[1][k], rows[2][k], rows[3][k]) : rows[k];
}

// Takes one step for the invocation's output slice s, at all of its pixels.
void accumulate(int s, ENTRY rows[4], ENTRY x[PIXELS]) {
    for (int k = 0; k < INPUT_LANES; ++k) {
        ENTRY weights = of_input(rows, k);
        for (int p = 0; p < PIXELS; ++p) add_products(s * PIXELS + p, weights, x[p][k]);
    }
}

// A Place is where a result goes in dst. It does not exist if the tile hangs over the end there.
struct Place {
    int n, slice, pixel;
    bool exists;
};

#if IN_COLUMNS
// Returns the x and y of the group's first pixel, and its image.
ivec3 corner() { return unflatten(pixel_tile(), PATCHES) * ivec3(PIXEL_THREADS, PIXELS, 1); }

Place place_in_slice(int slice, int p, int owner) {
    ivec3 at = corner() + ivec3(pixel_thread(owner), p, 0);
    bool exists = (OUT_SIZE.x % PIXEL_THREADS == 0 || at.x < OUT_SIZE.x)
               && (OUT_SIZE.y % PIXELS == 0 || at.y < OUT_SIZE.y);
    return Place(at.z, slice, at.y * OUT_SIZE.x + at.x, exists);
}
#else
Place place_in_slice(int slice, int p, int owner) {
    int pixel = first_pixel() + p * PIXEL_THREADS + pixel_thread(owner);
    int n = BATCH == 1 ? 0 : quotient(pixel, OUT_AREA);
    return Place(n, slice, pixel - n * OUT_AREA, ALL_PIXELS % TILE_PIXELS == 0 || pixel < ALL_PIXELS);
}
#endif

// Returns the place of sum k of the invocation `owner`, which counts within one part.
Place place_of(int k, int owner) {
    int slice = first_slice() + quotient(k, PIXELS) * SLICE_THREADS + slice_thread(owner);
    Place at = place_in_slice(slice, remainder(k, PIXELS), owner);
    at.exists = at.exists && (OUT_SLICES % TILE_SLICES == 0 || slice < OUT_SLICES);
    return at;
}

// Where registers allow, the bias or residual for the first store is loaded while the sums are worked out.
const bool EXPECTS_EARLY = FRUGAL == 0 && SUMS <= 8;

void expect_first_store() {
    if (!EXPECTS_EARLY || own_part() >= SUMS) return;
    Place at = place_of(own_part(), remainder(thread_index(), PART_THREADS));
    if (at.exists) expect_dst(at.n, own_group(), at.slice, at.pixel);
}

void store(int k, int owner, TOTAL value, bool is_first) {
    Place at = place_of(k, owner);
    if (!at.exists) return;
    if (!(EXPECTS_EARLY && is_first)) expect_dst(at.n, own_group(), at.slice, at.pixel);
    store_dst(at.n, own_group(), at.slice, at.pixel, value);
}

// Stores sums that are not split. They queue up, because a compiler leaves this loop rolled if the store is long. With
// sums[k] here, all the sums would then live in memory from the start.
void store_own_sums() {
    for (int k = 0; k < rolled(SUMS); ++k) {
        store(k, thread_index(), TOTAL(sums[0]), k == 0);
        for (int later = 1; later < SUMS; ++later) sums[later - 1] = sums[later];
    }
}

// Stores the results. Split sums are first written to `scratch`, AT_ONCE of each invocation's at a time. Each part then
// adds up and stores every SPLIT-th of them.
void store_sums() {
    const int AT_ONCE = max(min(SUMS, SCRATCH / THREADS), 1);
    int t = thread_index(), owner = remainder(t, PART_THREADS);
    if (IN_BLOCKS) {
        for (int k = 0; k < SUMS; ++k) sums[k] += earlier_blocks[k];
    }
    if (SPLIT == 1) {
        store_own_sums();
        return;
    }
    for (int first = 0; first < SUMS; first += AT_ONCE) {
        if (first > 0) sync_shared();
        for (int k = 0; k < AT_ONCE; ++k) ours(scratch)[k * THREADS + t] = entry_of_sum(sums[k]);
        for (int later = AT_ONCE; later < SUMS; ++later) sums[later - AT_ONCE] = sums[later];
        sync_shared();
        for (int pass = 0; pass < rolled(CEIL_DIV(AT_ONCE, SPLIT)); ++pass) {
            int k = pass * SPLIT + own_part();
            if ((AT_ONCE % SPLIT == 0 || k < AT_ONCE) && (SUMS % AT_ONCE == 0 || first + k < SUMS)) {
                TOTAL sum = TOTAL(sum_of_entry(ours(scratch)[k * THREADS + owner]));
                for (int part = 1; part < rolled(SPLIT); ++part) {
                    sum += TOTAL(sum_of_entry(ours(scratch)[k * THREADS + part * PART_THREADS + owner]));
                }
                store(first + k, owner, sum, first + pass == 0);
            }
        }
    }
}
