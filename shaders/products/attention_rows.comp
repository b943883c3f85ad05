#version 310 es
// Attention (see attention.glsl) for a software renderer, with no shared memory. An invocation owns QUERIES whole rows
// of the result. It holds their queries and sums in registers and takes the keys one by one, so each load serves all of
// its rows.
#include "kernel.glsl"
#include "attention.glsl"

float finish_score(int n, int row, int key, float product);

// DEPTH_STEPS and WIDTH_STEPS are STEP(0) STEP(1) ..., one for each slice.
vec4 queries[DEPTH_SLICES * QUERIES], sums[SLICES * QUERIES];
LANES scores, fading, weights;
Work work;

void hold_queries(int slice) {
    for (int q = 0; q < QUERIES; ++q) queries[slice * QUERIES + q] = load_query(work.n, real_row(work, q), slice);
}

void clear_sums(int slice) {
    for (int q = 0; q < QUERIES; ++q) sums[slice * QUERIES + q] = vec4(0.0);
}

void add_to_scores(int key, int slice) {
    vec4 part = load_key(work.n, key, slice);
    for (int q = 0; q < QUERIES; ++q) scores[q] += dot(part, queries[slice * QUERIES + q]);
}

void add_to_sums(int key, int slice) {
    vec4 value = load_value(work.n, key, slice);
    for (int q = 0; q < QUERIES; ++q) sums[slice * QUERIES + q] = fading[q] * sums[slice * QUERIES + q] + weights[q] * value;
}

// Stores one slice of the next row, and lets the other rows queue up. The keys are never split here, so store_row()
// needs no highest score.
void store_next(int row, int slice, float total) {
    store_row(work, row, slice, sums[slice * QUERIES], 0.0, total);
    for (int q = 1; q < QUERIES; ++q) sums[slice * QUERIES + q - 1] = sums[slice * QUERIES + q];
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= STACK * ROW_GROUPS) return;
    work = work_of(i);
#define STEP(slice) hold_queries(slice);
    DEPTH_STEPS
#undef STEP
#define STEP(slice) clear_sums(slice);
    WIDTH_STEPS
#undef STEP

    LANES top = LANES(LOWEST), total = LANES(0.0);
#if HAS_SINKS
    LANES sinks = top;
    for (int q = 0; q < QUERIES; ++q) sinks[q] = sink_score(work, q);
    top = max(top, sinks);
    total = relative(sinks, top);
#endif
    for (int key = work.first_key; key < unknown(work.end_key); ++key) {
        scores = LANES(0.0);
#define STEP(slice) add_to_scores(key, slice);
        DEPTH_STEPS
#undef STEP
        for (int q = 0; q < QUERIES; ++q) scores[q] = finish_score(work.n, real_row(work, q), key, scores[q]);
        LANES earlier_top = top;
        top = max(top, scores);
        fading = relative(earlier_top, top);
        weights = relative(scores, top);
        total = fading * total + weights;
#define STEP(slice) add_to_sums(key, slice);
        WIDTH_STEPS
#undef STEP
    }

    for (int row = 0; row < min(QUERIES, ROWS - work.first_row); ++row) {
#define STEP(slice) store_next(row, slice, total[0]);
        WIDTH_STEPS
#undef STEP
        for (int q = 1; q < QUERIES; ++q) total[q - 1] = total[q];
    }
}
