// The main loop of the convolution shaders that *stage* their operands: a group loads each once, into shared memory.
// A sum runs in CHUNKS chunks. While one chunk is multiplied, in CHUNK_STEPS steps, the next is *fetched* from memory
// into registers. It is then *published* in `scratch`. A chunk has SOURCES vectors of the source and ROWS of the
// weights, and each invocation fetches its share of them. With HALVES, two chunks are ZIPPED into one (see
// halves.glsl).
//
// The shader defines those four counts and the following functions, and includes this file last:
//   source_share(load), row_share(load)                 which vector of a chunk this invocation fetches
//   fetch_source(chunk, load), fetch_row(chunk, load)   that vector, from memory
//   source_place(share), row_place(share)               where it goes in `scratch`
//   multiply(step)                                      one step of the sum, from `scratch`

const int SOURCE_LOADS = CEIL_DIV(SOURCES, THREADS), ROW_LOADS = CEIL_DIV(ROWS, THREADS);

Fetched next_sources[ZIPPED * SOURCE_LOADS], next_rows[ZIPPED * ROW_LOADS];

void fetch(int chunk) {
    for (int z = 0; z < ZIPPED; ++z) {
        int own = ZIPPED * chunk + z;
        for (int load = 0; load < SOURCE_LOADS; ++load) next_sources[ZIPPED * load + z] = fetch_source(own, load);
        for (int load = 0; load < ROW_LOADS; ++load) next_rows[ZIPPED * load + z] = fetch_row(own, load);
    }
}

// A LATE operand is fetched as raw bits and converted only as it is published, since converting waits for the load.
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

#if HALVES
ENTRY arrived_source(int load) { return zip(or_zero(next_sources[2 * load]), or_zero(next_sources[2 * load + 1])); }
ENTRY arrived_row(int load) { return zip(or_zero(next_rows[2 * load]), or_zero(next_rows[2 * load + 1])); }
#else
ENTRY arrived_source(int load) { return only_if(next_sources[load].is_real, decode_src(next_sources[load].value)); }
ENTRY arrived_row(int load) { return only_if(next_rows[load].is_real, decode_weights(next_rows[load].value)); }
void begin_chunk() {}
void end_chunk() {}
#endif

bool has_share(int load, int count) { return (load + 1) * THREADS <= count || load * THREADS + thread_index() < count; }

#if NORMALIZED
#include "row_norms.glsl"
#else
#define measured(load, value) (value)
void begin_measuring(bool is_again) {}
#endif

void publish() {
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        ENTRY value = measured(load, arrived_source(load));
        if (has_share(load, SOURCES)) ours(scratch)[source_place(source_share(load))] = value;
    }
    for (int load = 0; load < ROW_LOADS; ++load) {
        if (has_share(load, ROWS)) ours(scratch)[row_place(row_share(load))] = arrived_row(load);
    }
}

void multiply_step_by_step() {
    for (int step = 0; step < (CHUNK_STEPS == 1 ? 1 : unknown(CHUNK_STEPS)); ++step) multiply(step);
}

// A short kernel spends much of its time waiting for its own code, so only some tiles are UNROLLED. Even then the steps
// stand in a loop of one pass. Otherwise NVIDIA's compiler moves the fetch behind them, to just before its use.
void multiply_chunk(bool is_again) {
#if HALVES
    if (is_again) {
        in_floats = true;
        multiply_step_by_step();
        return;
    }
    in_floats = false;
#endif
    if (!UNROLLED) multiply_step_by_step();
    for (int once = 0; UNROLLED && once < unknown(1); ++once) {
        begin_chunk();
        for (int step = 0; step < CHUNK_STEPS; ++step) multiply(step);
        end_chunk();
    }
}

// Adds up the sums. It runs a second time if halves lacked the range, or if a norm's pivot was far off.
void add_up(bool is_again) {
    clear_sums();
    fetch(0);
    begin_measuring(is_again);
    expect_first_store();
    for (int chunk = 0; chunk < (CHUNKS == 1 ? CHUNKS : unknown(CHUNKS)); ++chunk) {
        publish();
        sync_shared();
        if (chunk + 1 < CHUNKS) fetch(chunk + 1);
        multiply_chunk(is_again);
        after_steps((chunk + 1) * CHUNK_STEPS);
        sync_shared();
    }
}

void main() {
#if HALVES
    if (thread_index() == 0) ours(verdict) = ZERO;
    for (int attempt = 0; attempt < unknown(2); ++attempt) {
        add_up(attempt == 1);
        if (attempt == 1 || halves_had_range()) break;
    }
#elif NORMALIZED
    for (int attempt = 0; attempt < (CENTRE ? unknown(2) : 1); ++attempt) {
        add_up(attempt == 1);
        if (divide_sums()) break;
    }
#else
    add_up(false);
#endif
    store_sums();
}
