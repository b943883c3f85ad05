#version 310 es
// Computes the softmax of each row, or its LOGARITHM. row_batches.glsl shares out the rows.
// The row's maximum is subtracted first, so nothing overflows. If ZERO_IF_MASKED, a row that is all -inf gives zeros,
// and not NaN.
#include "kernel.glsl"
#include "row_batches.glsl"

// These number the notes, and the first two also name the operations of combine(). For a LOGARITHM, the elements that
// equal the maximum are counted as MAXIMA, apart from the sum, since 1 + sum would round a small sum away.
const int SUM = 0, MAXIMUM = 1, MAXIMA = 2;
const vec4 ZERO = vec4(0.0);

float combine(float a, float b, int operation) { return operation == SUM ? a + b : max(a, b); }

vec4 exponential(vec4 x) { return vec4(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w)); }
float log_of_total(float maxima, float sum) { return logarithm(maxima) + log_1p(sum / maxima); }

void main() {
    find_row();
    vec4 lowest = vec4(-INFINITY), top = lowest, sum = ZERO, maxima = ZERO;
#if MEASURES
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) top = max(top, mix(lowest, held[k], in_row(batch, k)));
    }
#else
    if (BATCHES == 1) hold(0);
    for (int turn = 0; turn < rolled(TURNS); ++turn) top = max(top, read_note(MAXIMUM, turn, lowest));
#endif
    top = across_piece(top, MAXIMUM);
    bvec4 is_masked = ZERO_IF_MASKED || FINISHES == 0 ? equal(top, lowest) : bvec4(false);
    vec4 base = mix(top, ZERO, is_masked);
#if MEASURES
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        if (BATCHES > 1) hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) {
            vec4 x = held[k] - base;
            bvec4 apart = LOGARITHM ? equal(x, ZERO) : bvec4(false);
            maxima += mix(ZERO, vec4(apart), in_row(batch, k));
            sum += mix(ZERO, mix(exponential(x), ZERO, apart), in_row(batch, k));
        }
    }
    sum = across_piece(sum, SUM);
    if (LOGARITHM) maxima = across_piece(maxima, SUM);
#else
    for (int turn = 0; turn < rolled(TURNS); ++turn) {
        vec4 x = read_note(MAXIMUM, turn, lowest) - base, counted = LOGARITHM ? read_note(MAXIMA, turn, ZERO) : ZERO;
        maxima += mix(ZERO, counted, equal(x, ZERO));
        sum += (read_note(SUM, turn, ZERO) + mix(counted, ZERO, equal(x, ZERO))) * exponential(x);
    }
    sum = across_notes(sum, SUM);
    if (LOGARITHM) maxima = across_notes(maxima, SUM);
#endif
#if FINISHES
    sum += vec4(is_masked);
    maxima = max(maxima, 1.0);
    for (int lane = 0; lane < 4 && LOGARITHM; ++lane) sum[lane] = log_of_total(maxima[lane], sum[lane]);
    for (int batch = 0; batch < rolled(BATCHES) && has_work; ++batch) {
        if (BATCHES > 1) hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) {
            vec4 x = held[k] - base;
            store_step(batch, k, LOGARITHM ? x - sum : exponential(x) / sum);
        }
    }
#else
    leave_note(MAXIMUM, top);
    leave_note(SUM, sum);
    leave_note(MAXIMA, maxima);
#endif
}
