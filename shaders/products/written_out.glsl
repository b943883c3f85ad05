// The main() of conv_frugal.comp for a software renderer. An invocation has many sums, which are never split, and the
// loops over its pixels and slices are written out by macros.

// EACH_SLICE and EACH_PIXEL write out a loop of at most 4 and 8 passes. Mesa stops unrolling at a modest length, and an
// array that a loop then indexes is ten times slower.
#define PASS(i, number, count, body) if (number < count) { int i = min(number, count - 1); body; }
#define FOUR_PASSES(i, first, count, body) PASS(i, first, count, body) PASS(i, first + 1, count, body) PASS(i, first + 2, count, body) PASS(i, first + 3, count, body)
#define EACH_SLICE(body) FOUR_PASSES(s, 0, SLICES, body)
#define EACH_PIXEL(body) FOUR_PASSES(p, 0, PIXELS, body) FOUR_PASSES(p, 4, PIXELS, body)

// Hides a count, so that its loop stays a loop. That keeps the compiler quick.
#define LOOPED(count) ((count) == 1 ? 1 : unknown(count))

// llvmpipe runs a branch even if no lane takes it, so the blocks of a long sum are a loop of their own.
#define BLOCKS (IN_BLOCKS ? CEIL_DIV(IN_SLICES, BLOCK_STEPS) : 1)

int n[PIXELS], place[PIXELS];
ivec3 origin[PIXELS];
bool real[PIXELS];
VECTOR x[PIXELS], rows[4];

void find_window(int p) {
    ivec2 own = image_and_pixel(p * PIXEL_THREADS + own_pixel());
    n[p] = own.x;
    origin[p] = window_origin(own.y);
}

void find_place(int p, ivec3 offset) {
    ivec3 at = origin[p] + offset;
    real[p] = inside(at);
    place[p] = real[p] ? input_pixel(at) : 0;
}

// The sums do not fit a processor's registers, so each takes the products of a whole slice at once.
VECTOR times_rows(VECTOR inputs) {
    VECTOR products = of_input(rows, 0) * inputs[0];
    for (int k = 1; k < INPUT_LANES; ++k) products += of_input(rows, k) * inputs[k];
    return products;
}

void add_slice(int s, int tap, int in_slice) {
    for (int k = 0; k < 4; ++k) rows[k] = or_zero(weight_row(s * SLICE_THREADS + own_slice(), tap, in_slice, k));
    EACH_PIXEL(sums[s * PIXELS + p] += times_rows(x[p]))
}

// Stores one pixel at a time, while the sums of the others queue up.
void store_by_pixels() {
    if (IN_BLOCKS) {
        for (int k = 0; k < SUMS; ++k) sums[k] += earlier_blocks[k];
    }
    for (int pixel = 0; pixel < LOOPED(PIXELS); ++pixel) {
        EACH_SLICE(store(s * PIXELS + pixel, thread_index(), sums[s * PIXELS], false))
        for (int later = 1; later < SUMS; ++later) sums[later - 1] = sums[later];
    }
}

void main() {
    EACH_PIXEL(find_window(p))
    clear_sums();
    for (int tap = 0; tap < LOOPED(TAPS); ++tap) {
        EACH_PIXEL(find_place(p, tap_offset(tap)))
        for (int block = 0; block < LOOPED(BLOCKS); ++block) {
            int end = IN_BLOCKS ? min((block + 1) * BLOCK_STEPS, IN_SLICES) : LOOPED(IN_SLICES);
            for (int in_slice = block * BLOCK_STEPS; in_slice < end; ++in_slice) {
                EACH_PIXEL(x[p] = only_if(real[p], load_src(n[p], own_group(), in_slice, place[p])))
                EACH_SLICE(add_slice(s, tap, in_slice))
            }
            after_steps(BLOCK_STEPS);
        }
    }
    store_by_pixels();
}
