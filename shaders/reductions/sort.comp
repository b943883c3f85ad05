#version 310 es
// Sorts each block of the rows (ROWS, LENGTH) stably, and stores its first KEPT values with their indices. NaN is the
// largest value.
// A team of SPLIT invocations owns a block. Each member sorts ITEMS elements by itself, and then the runs are merged in
// pairs through shared memory. A run is cut off at LONGEST entries, a power of two, and from then on each round needs
// half as many invocations.
#include "kernel.glsl"
#include "merging.glsl"

SCALAR load_value(int row, int i);
#if HAS_INDICES
int load_index(int row, int i);
#else
int load_index(int row, int i) { return i; }
#endif
void store_value(int row, int i, SCALAR value);
void store_index(int row, int i, int index);

#define BLOCK (SPLIT * ITEMS)
#define BLOCKS (CEIL_DIV(LENGTH, BLOCK))

BEGIN_SHARED
SHARED ivec2 entries[THREADS * (ITEMS + 1)];  // with a gap after each invocation's, so that they lie in different banks
END_SHARED

ivec2 entry_at(int place) { return ours(entries)[place + quotient(place, ITEMS)]; }

ivec2 own[ITEMS];

void publish() {
    for (int k = 0; k < ITEMS; ++k) ours(entries)[thread_index() * (ITEMS + 1) + k] = own[k];
}

void sort_own() {
    for (int pass = 0; pass < ITEMS; ++pass) {
        for (int k = 0; k < ITEMS - 1; ++k) {
            if ((k & 1) != (pass & 1)) continue;
            ivec2 a = own[k], b = own[k + 1];
            own[k] = b.x < a.x ? b : a;
            own[k + 1] = b.x < a.x ? a : b;
        }
    }
}

void main() {
    int t = thread_index(), team = quotient(group_index() * THREADS + t, SPLIT), part = remainder(t, SPLIT);
    int row = min(quotient(team, BLOCKS), ROWS - 1), block = remainder(team, BLOCKS);
    for (int k = 0; k < ITEMS; ++k) {
        int i = block * BLOCK + part * ITEMS + k, key = rank_key(load_value(row, min(i, LENGTH - 1)));
        own[k] = ivec2(i < LENGTH ? key : LAST_KEY, i);
    }
    sort_own();
    publish();
    sync_shared();

    for (int run = ITEMS; run < unknown(BLOCK); run *= 2) {
        int held = min(run, LONGEST), merged = min(2 * run, LONGEST);
        int rank = (t * ITEMS) & (merged - 1), pair = (t * ITEMS) >> findMSB(merged);
        bool is_busy = 2 * run * pair < THREADS * ITEMS;
        if (is_busy) {
            begin_merge(held * ivec2(2 * pair, 2 * pair + 1), ivec2(held), rank);
            for (int k = 0; k < ITEMS; ++k) own[k] = next_merged();
        }
        sync_shared();
        if (is_busy) publish();
        sync_shared();
    }

    int count = team < ROWS * BLOCKS ? min(KEPT, LENGTH - block * BLOCK) : 0;
    for (int k = 0; k < rolled(CEIL_DIV(KEPT, SPLIT)); ++k) {
        int rank = k * SPLIT + part;
        int i = min(entry_at(quotient(t, SPLIT) * LONGEST + min(rank, LONGEST - 1)).y, LENGTH - 1);
        SCALAR value = load_value(row, i);
        int index = load_index(row, i);
        if (rank < count) {
            store_value(row, block * KEPT + rank, value);
            store_index(row, block * KEPT + rank, index);
        }
    }
}
