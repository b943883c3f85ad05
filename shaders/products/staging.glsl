// The loop of the convolution kernels that load each operand once for the whole group, into shared memory. The sum runs
// in CHUNKS. While one is being multiplied, in CHUNK_STEPS steps, the next is on its way from memory into registers.
// A chunk has SOURCES vectors of the source and ROWS of the weights, and each invocation fetches its share of them.
// The kernel defines those four counts and these functions, and includes this file last:
//   source_share(load), row_share(load)                 which vector of a chunk is the invocation's
//   fetch_source(chunk, load), fetch_row(chunk, load)   that vector, from memory
//   source_place(share), row_place(share)               where it goes in `scratch`
//   multiply(step)                                      one step of the sum, from `scratch`

const int SOURCE_LOADS = CEIL_DIV(SOURCES, THREADS), ROW_LOADS = CEIL_DIV(ROWS, THREADS);

Fetched next_sources[SOURCE_LOADS], next_rows[ROW_LOADS];

void fetch(int chunk) {
    for (int load = 0; load < SOURCE_LOADS; ++load) next_sources[load] = fetch_source(chunk, load);
    for (int load = 0; load < ROW_LOADS; ++load) next_rows[load] = fetch_row(chunk, load);
}

// A LATE operand travels as its bits, and is converted only as it is published.
#if LATE_SRC
VECTOR decode_src(VECTOR bits);
#else
#define decode_src(value) (value)
#endif
#if LATE_WEIGHTS && !defined(BITS)
VECTOR decode_weights(VECTOR bits);
#elif !LATE_WEIGHTS
#define decode_weights(value) (value)
#endif

VECTOR arrived_source(Fetched fetched) { return only_if(fetched.is_real, decode_src(fetched.value)); }
VECTOR arrived_row(Fetched fetched) { return only_if(fetched.is_real, decode_weights(fetched.value)); }

bool has_share(int load, int count) { return (load + 1) * THREADS <= count || load * THREADS + thread_index() < count; }

#if NORMALIZED
#include "row_norms.glsl"
#else
#define measured(load, value) (value)
void begin_measuring() {}
void divide_sums() {}
#endif

void publish() {
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        VECTOR value = measured(load, arrived_source(next_sources[load]));
        if (has_share(load, SOURCES)) ours(scratch)[source_place(source_share(load))] = value;
    }
    for (int load = 0; load < ROW_LOADS; ++load) {
        if (has_share(load, ROWS)) ours(scratch)[row_place(row_share(load))] = arrived_row(next_rows[load]);
    }
}

// A short kernel spends much of its time waiting for its own code, so only the largest tile is unrolled. Even then the
// steps are a loop, of one pass: else NVIDIA's compiler moves the fetch behind them, to just before it is needed.
const bool IS_LARGE = SUMS > 8 && IN_COLUMNS == 0;
const int UNROLLED_STEPS = IS_LARGE ? CHUNK_STEPS : 1;

void main() {
    clear_sums();
    fetch(0);
    begin_measuring();
    expect_first_store();
    for (int chunk = 0; chunk < (IS_LARGE || CHUNKS == 1 ? CHUNKS : unknown(CHUNKS)); ++chunk) {
        publish();
        sync_shared();
        if (chunk + 1 < CHUNKS) fetch(chunk + 1);
        for (int first = 0; first < (CHUNK_STEPS == 1 ? 1 : unknown(CHUNK_STEPS / UNROLLED_STEPS)); ++first) {
            for (int k = 0; k < UNROLLED_STEPS; ++k) multiply(IS_LARGE ? k : first);
        }
        after_steps((chunk + 1) * CHUNK_STEPS);
        sync_shared();
    }
    divide_sums();
    store_sums();
}
