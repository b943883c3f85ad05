#version 310 es
// Grouped convolution, and matrix product as its 1x1 case:
//   dst[n, g, o, pixel] = sum over tap and i of weights[g, o, tap, i] * src[n, g, i, pixel + tap].
// An invocation owns PIXELS pixels x SLICES slices of four outputs, and one of SPLIT parts of their sums.
// A group is PIXEL_THREADS x SLICE_THREADS x SPLIT invocations; neighbouring invocations own neighbouring pixels.
// At batch 1 a late layer has too few outputs to fill a GPU, which is why the sum is split.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int n, int g, int slice, int pixel);
// Four outputs of one input, or if WEIGHTS_BY_INPUT four inputs of one output: whichever lie together.
VECTOR load_weights(int g, int o, int tap, int i);
void store_dst(int n, int g, int slice, int pixel, VECTOR value);

const int IN_SLICES = CEIL_DIV(INPUTS, 4);
const int OUT_SLICES = CEIL_DIV(OUTPUTS, 4);
const int ALL_PIXELS = BATCH * OUT_AREA;
const int TILE_PIXELS = PIXELS * PIXEL_THREADS;
const int TILE_SLICES = SLICES * SLICE_THREADS;
const int TILE = TILE_PIXELS * TILE_SLICES;
const int PIXEL_TILES = CEIL_DIV(ALL_PIXELS, TILE_PIXELS);
const int SLICE_TILES = CEIL_DIV(OUT_SLICES, TILE_SLICES);
const int SPLIT = TAP_SPLIT * INPUT_SPLIT;

shared VECTOR partial[SPLIT > 1 ? SPLIT * TILE : 1];

// block[i] holds the weights from input 4 * in_slice + i to the four outputs of out_slice.
void load_block(int g, int out_slice, int tap, int in_slice, out VECTOR block[4]) {
    VECTOR rows[4];
    for (int k = 0; k < 4; ++k) {
        int o = 4 * out_slice + k, i = 4 * in_slice + k;
        if (WEIGHTS_BY_INPUT) rows[k] = OUTPUTS % 4 == 0 || o < OUTPUTS ? load_weights(g, o, tap, in_slice) : VECTOR(0);
        else rows[k] = INPUTS % 4 == 0 || i < INPUTS ? load_weights(g, out_slice, tap, i) : VECTOR(0);
    }
    for (int k = 0; k < 4; ++k) block[k] = WEIGHTS_BY_INPUT ? VECTOR(rows[0][k], rows[1][k], rows[2][k], rows[3][k]) : rows[k];
}

void store(int g, int slice, int pixel, VECTOR value) {
    if ((ALL_PIXELS % TILE_PIXELS == 0 || pixel < ALL_PIXELS) && (OUT_SLICES % TILE_SLICES == 0 || slice < OUT_SLICES)) {
        int n = BATCH == 1 ? 0 : quotient(pixel, OUT_AREA);
        store_dst(n, g, slice, pixel - n * OUT_AREA, value);
    }
}

void main() {
    int t = thread_index();
    int own_pixel = remainder(t, PIXEL_THREADS);
    int own_slice = remainder(quotient(t, PIXEL_THREADS), SLICE_THREADS);
    int part = SPLIT == 1 ? 0 : quotient(t, PIXEL_THREADS * SLICE_THREADS);
    int first_pixel = remainder(quotient(group_index(), SLICE_TILES), PIXEL_TILES) * TILE_PIXELS;
    int first_slice = remainder(group_index(), SLICE_TILES) * TILE_SLICES;
    int g = GROUPS == 1 ? 0 : quotient(group_index(), PIXEL_TILES * SLICE_TILES);

    // Pixels and slices past the end repeat the last one, and are dropped at the store.
    int image[PIXELS], slices[SLICES];
    ivec3 origin[PIXELS];
    for (int p = 0; p < PIXELS; ++p) {
        int pixel = first_pixel + p * PIXEL_THREADS + own_pixel;
        if (ALL_PIXELS % TILE_PIXELS != 0) pixel = min(pixel, ALL_PIXELS - 1);
        image[p] = BATCH == 1 ? 0 : quotient(pixel, OUT_AREA);
        origin[p] = window_origin(pixel - image[p] * OUT_AREA);
    }
    VECTOR sums[SLICES * PIXELS];
    for (int k = 0; k < SLICES * PIXELS; ++k) sums[k] = VECTOR(0);
    for (int s = 0; s < SLICES; ++s) {
        slices[s] = first_slice + s * SLICE_THREADS + own_slice;
        if (OUT_SLICES % TILE_SLICES != 0) slices[s] = min(slices[s], OUT_SLICES - 1);
    }

    for (int tap_step = 0; tap_step < CEIL_DIV(TAPS, TAP_SPLIT); ++tap_step) {
        int tap = tap_step * TAP_SPLIT + (TAP_SPLIT == 1 ? 0 : quotient(part, INPUT_SPLIT));
        if (TAPS % TAP_SPLIT != 0 && tap >= TAPS) break;
        for (int in_step = 0; in_step < CEIL_DIV(IN_SLICES, INPUT_SPLIT); ++in_step) {
            int in_slice = in_step * INPUT_SPLIT + remainder(part, INPUT_SPLIT);
            if (IN_SLICES % INPUT_SPLIT != 0 && in_slice >= IN_SLICES) break;
            VECTOR x[PIXELS];
            for (int p = 0; p < PIXELS; ++p) {
                ivec3 at = origin[p] + tap_offset(tap);
                x[p] = inside(at) ? load_src(image[p], g, in_slice, input_pixel(at)) : VECTOR(0);
            }
            for (int s = 0; s < SLICES; ++s) {
                VECTOR block[4];
                load_block(g, slices[s], tap, in_slice, block);
                for (int p = 0; p < PIXELS; ++p) {
                    sums[s * PIXELS + p] += block[0] * x[p].x;
                    if (INPUTS > 1) sums[s * PIXELS + p] += block[1] * x[p].y;
                    if (INPUTS > 2) sums[s * PIXELS + p] += block[2] * x[p].z;
                    if (INPUTS > 3) sums[s * PIXELS + p] += block[3] * x[p].w;
                }
            }
        }
    }

    for (int k = 0; k < SLICES * PIXELS; ++k) {
        int slice = k / PIXELS * SLICE_THREADS + own_slice, pixel = k % PIXELS * PIXEL_THREADS + own_pixel;
        if (SPLIT == 1) store(g, first_slice + slice, first_pixel + pixel, sums[k]);
        else partial[part * TILE + slice * TILE_PIXELS + pixel] = sums[k];
    }
    if (SPLIT > 1) {
        sync_shared();
        for (int i = t; i < TILE; i += THREADS) {
            VECTOR sum = partial[i];
            for (int other = 1; other < SPLIT; ++other) sum += partial[other * TILE + i];
            store(g, first_slice + quotient(i, TILE_PIXELS), first_pixel + remainder(i, TILE_PIXELS), sum);
        }
    }
}
