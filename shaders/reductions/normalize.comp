#version 310 es
// Normalises each row: (x - mean) / sqrt(variance + EPSILON) if CENTRE, and else x / sqrt(mean square + EPSILON).
// row_batches.glsl shares out the rows.
// If CENTRE, the row's first element is subtracted as a *pivot* before any sum. So a large offset costs no digits, and
// a constant row gives exact zeros.
#include "kernel.glsl"
#include "row_batches.glsl"

const int SQUARES = 0, COUNT = 1, MEAN = 2, PIVOT = 3;  // the notes; the squares are of deviations from the piece's mean
const vec4 ZERO = vec4(0.0);

float combine(float a, float b, int operation) { return a + b; }

vec4 pivot = ZERO, mean = ZERO;

vec4 less_pivot(int k) {
    vec4 x = held[k] - pivot;  // opaque, or the mean would be added to the pivot
    return CENTRE ? vec4(opaque(x.x, 1), opaque(x.y, 1), opaque(x.z, 1), opaque(x.w, 1)) : x;
}

void main() {
    find_row();
    vec4 count = vec4(LENGTH), squares = ZERO;
#if MEASURES
    if (CENTRE) {
        vec4 sum = ZERO, own = ZERO;
        pivot = load_first();
        for (int batch = 0; batch < rolled(BATCHES); ++batch) {
            hold(batch);
            for (int k = 0; k < AT_ONCE; ++k) {
                sum += mix(ZERO, less_pivot(k), in_row(batch, k));
                own += vec4(in_row(batch, k));
            }
        }
        if (PIECES > 1) count = across_piece(own, 0);
        mean = across_piece(sum, 0) / max(count, 1.0);
    }
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        if (BATCHES > 1 || !CENTRE) hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) {
            vec4 deviation = mix(ZERO, less_pivot(k) - mean, in_row(batch, k));
            squares += deviation * deviation;
        }
    }
    squares = across_piece(squares, 0);
#else
    if (BATCHES == 1) hold(0);
    if (CENTRE) {
        pivot = load_note(row, PIVOT, 0, 0);
        for (int turn = 0; turn < rolled(TURNS); ++turn) mean += read_note(COUNT, turn, ZERO) * read_note(MEAN, turn, ZERO);
        mean = across_notes(mean, 0) / count;
    }
    for (int turn = 0; turn < rolled(TURNS); ++turn) {
        vec4 shift = CENTRE ? read_note(MEAN, turn, ZERO) - mean : ZERO;
        squares += read_note(SQUARES, turn, ZERO) + (CENTRE ? read_note(COUNT, turn, ZERO) * shift * shift : ZERO);
    }
    squares = across_notes(squares, 0);
#endif
#if FINISHES
    vec4 factor = inversesqrt(squares / count + EPSILON);
    for (int batch = 0; batch < rolled(BATCHES) && has_work; ++batch) {
        if (BATCHES > 1) hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) store_step(batch, k, (less_pivot(k) - mean) * factor);
    }
#else
    leave_note(SQUARES, squares);
    leave_note(COUNT, count);
    leave_note(MEAN, mean);
    leave_note(PIVOT, pivot);
#endif
}
