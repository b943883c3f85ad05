#version 310 es
// Finishes an attention whose keys were split among groups (see attention.glsl). It brings each row's SPLITS partial
// sums to one highest score, adds them up, and divides by the total weight. An invocation owns one slice of dst (STACK,
// ROWS, WIDTH).
#include "kernel.glsl"
#include "attention_result.glsl"

vec4 load_sum(int n, int row, int split, int slice);
void store_dst(int n, int row, int slice, vec4 value);

// Loads go in batches of AT_ONCE before any is used, so that they wait for memory together.
void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= STACK * ROWS * SLICES) return;
    int slice = remainder(i, SLICES), row = remainder(quotient(i, SLICES), ROWS), n = quotient(i, SLICES * ROWS);

    float top = LOWEST, total = 0.0;
    vec4 sum = vec4(0.0);
    for (int first = 0; first < rolled(SPLITS); first += AT_ONCE) {
        vec4 sums[AT_ONCE];
        vec2 scales[AT_ONCE];
        float earlier_top = top;
        for (int k = 0; k < AT_ONCE; ++k) {
            int split = min(first + k, SPLITS - 1);
            sums[k] = load_sum(n, row, split, slice);
            scales[k] = load_sum(n, row, split, SLICES).xy;
            top = max(top, scales[k].x);
        }
        float fading = relative(LANES(earlier_top), LANES(top)).x;
        sum *= fading;
        total *= fading;
        for (int k = 0; k < AT_ONCE; ++k) {
            float weight = relative(LANES(scales[k].x), LANES(top)).x;
            sum += only_if(first + k < SPLITS, weight * sums[k]);
            total += first + k < SPLITS ? weight * scales[k].y : 0.0;
        }
    }
    store_dst(n, row, slice, weighted_mean(sum, total));
}
