#version 310 es
// A convolution or matrix product (see product.glsl) whose operands pass through shared memory (see staging.glsl), so
// that a group loads each only once for each tap. A chunk has DEPTH steps for each of the SPLIT parts.
#include "product.glsl"

#define STEPS (SUM_TAPS * IN_SLICES)
const int CHUNK_STEPS = DEPTH, CHUNK = DEPTH * SPLIT;
#define CHUNKS (CEIL_DIV(STEPS, ZIPPED * CHUNK))
#define IS_EVEN (STEPS % (ZIPPED * CHUNK) == 0)
const int SOURCES = CHUNK * TILE_PIXELS, ROWS = 4 * CHUNK * TILE_SLICES;

// Where (pixel, depth) and (slice, row) lie in `scratch`. The odd pitches keep neighbouring invocations in different banks.
int source_place(ivec2 at) { return at.y * (TILE_PIXELS | 1) + at.x; }
int row_place(ivec2 at) { return CHUNK * (TILE_PIXELS | 1) + at.x * (4 * CHUNK + 1) + at.y; }

// Returns the (column, line) of a table that this invocation fetches with its load number `load`. Where `columns`
// divides THREADS, the loads lie a constant apart, which saves arithmetic.
ivec2 share(int load, int columns, int lines) {
    int t = thread_index(), i = THREADS % columns == 0 ? t : load * THREADS + t;
    int line = quotient(i, columns) + (THREADS % columns == 0 ? load * (THREADS / columns) : 0);
    return ivec2(remainder(i, columns), (load + 1) * THREADS <= columns * lines ? line : min(line, lines - 1));
}

// These return the (pixel, depth) and the (slice, row) to fetch, such that neighbouring invocations read neighbouring
// memory. ALONG_SUM says that an operand's next input lies nearer than its next pixel or output.
ivec2 source_share(int load) {
    return SRC_ALONG_SUM ? share(load, CHUNK, TILE_PIXELS).yx : share(load, TILE_PIXELS, CHUNK);
}

ivec2 row_share(int load) {
    return WEIGHTS_ALONG_SUM ? share(load, 4 * CHUNK, TILE_SLICES).yx : share(load, TILE_SLICES, 4 * CHUNK);
}

bool exists(int chunk, int depth) { return IS_EVEN || chunk * CHUNK + depth < STEPS; }

// Returns the tap and the input slice of a step. Where no chunk straddles two taps, the whole group has the same tap.
ivec2 step_at(int chunk, int depth) {
    int number = exists(chunk, depth) ? chunk * CHUNK + depth : STEPS - 1;
    int tap = SUM_TAPS == 1 ? 0 : quotient(IS_EVEN && IN_SLICES % CHUNK == 0 ? chunk * CHUNK : number, IN_SLICES);
    return ivec2(tap, number - tap * IN_SLICES);
}

Fetched fetch_source(int chunk, int load) {
    ivec2 own = source_share(load), at = step_at(chunk, own.y);
    return only_if(exists(chunk, own.y), source(own.x, at.x, at.y));
}

Fetched fetch_row(int chunk, int load) {
    ivec2 own = row_share(load), at = step_at(chunk, own.y >> 2);
    return only_if(exists(chunk, own.y >> 2), weight_row(own.x, at.x, at.y, own.y & 3));
}

// Takes one step, pixel by pixel. Of the orders tried, NVIDIA's compiler makes the quickest code of this one.
void multiply(int own_step) {
    int depth = own_step * SPLIT + own_part();
    ENTRY weights[4 * SLICES], rows[4];
    for (int s = 0; s < SLICES; ++s) {
        for (int k = 0; k < 4; ++k) {
            rows[k] = ours(scratch)[row_place(ivec2(s * SLICE_THREADS + own_slice(), 4 * depth + k))];
        }
        for (int k = 0; k < 4; ++k) weights[4 * s + k] = of_input(rows, k);
    }
    for (int p = 0; p < PIXELS; ++p) {
        ENTRY x = ours(scratch)[source_place(ivec2(p * PIXEL_THREADS + own_pixel(), depth))];
        for (int k = 0; k < INPUT_LANES; ++k) {
            for (int s = 0; s < SLICES; ++s) add_products(s * PIXELS + p, weights[4 * s + k], x[k]);
        }
    }
}

#include "staging.glsl"
