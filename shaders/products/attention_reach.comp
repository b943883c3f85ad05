#version 310 es
// Finds which keys a mask leaves visible. For each row of KEYS scores it stores the first key that can have any weight,
// and the end of those keys, given that no product of a query and a key exceeds BOUND (see `Reach` in compiler/ops).
// A group owns one row, and each invocation takes every THREADS-th key.
#include "kernel.glsl"

float finish_score(int row, int key, float product);
void store_reach(int row, int which, int value);

BEGIN_SHARED
SHARED float floors[THREADS];
SHARED int reach[2];
END_SHARED

// Returns the lowest and the highest that a score can be.
vec2 score_range(int row, int key) {
    float a = finish_score(row, key, -BOUND), b = finish_score(row, key, BOUND);
    return vec2(minimum(a, b), maximum(a, b));
}

void main() {
    int t = thread_index(), row = group_index();
    float least_top = -INFINITY;
    for (int key = t; key < KEYS; key += THREADS) least_top = maximum(least_top, score_range(row, key).x);
    ours(floors)[t] = least_top;
    if (t < 2) ours(reach)[t] = t == 0 ? KEYS : 0;
    sync_shared();
    for (int i = 0; i < rolled(THREADS); ++i) least_top = maximum(least_top, ours(floors)[i]);

    int first = KEYS, end = 0;
    for (int key = t; key < KEYS; key += THREADS) {
        float gap = least_top - score_range(row, key).y;
        bool counts = isnan(gap) || gap <= WEIGHTLESS;
        first = counts ? min(first, key) : first;
        end = counts ? key + 1 : end;
    }
    atomicMin(ours(reach)[0], first);
    atomicMax(ours(reach)[1], end);
    sync_shared();
    if (t < 2) store_reach(row, t, ours(reach)[t]);
}
