// What the three attention shaders share. For each of STACK matrices they compute softmax(scores) times values, from
// queries (ROWS, DEPTH), keys (KEYS, DEPTH) and values (KEYS, WIDTH), into dst (ROWS, WIDTH). A score is a query times
// a key, after the port finish_score() has scaled and masked it. No score is ever stored.
// A piece of `Work` is QUERIES queries with one of SPLITS stretches of the keys, in whole chunks of CHUNK keys. If the
// keys are split, attention_merge.comp combines the pieces. If there are SURVEYS, keys that a mask hides are left out.
#include "attention_result.glsl"

vec4 load_query(int n, int row, int slice);
vec4 load_key(int n, int key, int slice);
vec4 load_value(int n, int key, int slice);
#if HAS_SINKS
float load_sink(int n, int row);  // a sink is one more score in the softmax, with no value
#endif
#if IS_SPLIT
void store_sum(int n, int row, int split, int slice, vec4 value);  // one more slice holds (top, total)
#else
void store_dst(int n, int row, int slice, vec4 value);
#endif

const int DEPTH_SLICES = CEIL_DIV(DEPTH, 4);
#define ROW_GROUPS CEIL_DIV(ROWS, QUERIES)

struct Work {
    int n, first_row, split, first_key, end_key;
};

// Returns the number of the work's row in the matrix. Rows past the end repeat the last one.
int real_row(Work work, int row) { return min(work.first_row + row, ROWS - 1); }

#if SURVEYS
int load_reach(int n, int row, int which);  // 0: the first key that counts; 1: the end of those keys
float load_peak(int n, int survey, int which);  // see attention_survey.comp

// Returns the first key and the end of the keys that can have any weight. The mask's reach holds only if no product
// exceeds BOUND and every value is finite; otherwise all keys count.
ivec2 keys_that_count(Work work) {
    const int SCOUTS = min(SUBGROUP, THREADS & -THREADS);  // neighbours that share out the loads
    int scout = remainder(thread_index(), SCOUTS);
    vec2 peaks = vec2(0.0);
    for (int first = 0; first < rolled(SURVEYS); first += SCOUTS) {
        int survey = min(first + scout, SURVEYS - 1);
        peaks = max(peaks, vec2(load_peak(work.n, survey, 0), load_peak(work.n, survey, 1)));
    }
    ivec2 keys = ivec2(KEYS, 0);
    for (int first = 0; first < rolled(QUERIES); first += SCOUTS) {
        int row = real_row(work, min(first + scout, QUERIES - 1));
        keys = ivec2(min(keys.x, load_reach(work.n, row, 0)), max(keys.y, load_reach(work.n, row, 1)));
    }
#if SUBGROUP > 1
    for (uint apart = 1u; apart < uint(SCOUTS); apart *= 2u) {
        peaks = max(peaks, subgroupShuffleXor(peaks, apart));
        ivec2 others = subgroupShuffleXor(keys, apart);
        keys = ivec2(min(keys.x, others.x), max(keys.y, others.y));
    }
#endif
    return peaks.x * peaks.y <= BOUND ? keys : ivec2(0, KEYS);
}
#else
ivec2 keys_that_count(Work work) { return ivec2(0, KEYS); }
#endif

Work work_of(int index) {
    Work work;
    work.split = remainder(index, SPLITS);
    index = quotient(index, SPLITS);
#if SURVEYS && LONGEST_FIRST  // under a causal mask, the last rows have the most keys
    work.n = remainder(index, STACK);
    work.first_row = backwards(quotient(index, STACK), ROW_GROUPS) * QUERIES;
#else
    work.n = quotient(index, ROW_GROUPS);
    work.first_row = remainder(index, ROW_GROUPS) * QUERIES;
#endif
    ivec2 keys = keys_that_count(work);
#if IS_SPLIT
    int stretch = quotient(keys.y - keys.x + SPLITS * CHUNK - 1, SPLITS * CHUNK) * CHUNK;
    keys.x += work.split * stretch;
    keys.y = min(keys.y, keys.x + stretch);
#endif
    work.first_key = keys.x;
    work.end_key = keys.y;
    return work;
}

// Returns the score of a row's sink. Only the first stretch of the keys counts it, so that it counts once.
float sink_score(Work work, int row) {
#if HAS_SINKS
    return mix(-INFINITY, load_sink(work.n, real_row(work, row)), work.split == 0);
#else
    return -INFINITY;
#endif
}

// Stores one slice of a row. `sum` adds up weight times value, and `total` the weights, which are exp(score - top).
void store_row(Work work, int row, int slice, vec4 sum, float top, float total) {
    row += work.first_row;
#if IS_SPLIT
    store_sum(work.n, row, work.split, slice, sum);
    if (slice == 0) store_sum(work.n, row, work.split, SLICES, vec4(top, total, 0.0, 0.0));
#else
    store_dst(work.n, row, slice, weighted_mean(sum, total));
#endif
}
