#version 310 es
// Reduces each row to its sum, product, minimum or maximum, as OPERATION says. If CHECKED, integers that would wrap
// fault. row_batches.glsl shares out the rows, and the one note on a piece is that piece's result.
#include "kernel.glsl"
#include "row_batches.glsl"

const int SUM = 0, PRODUCT = 1, MINIMUM = 2;

SCALAR combine(SCALAR a, SCALAR b, int operation) {
    SCALAR sum = CHECKED && operation == SUM ? SCALAR(checked_add(int(a), int(b))) : a + b;
    SCALAR product = CHECKED && operation == PRODUCT ? SCALAR(checked_multiply(int(a), int(b))) : a * b;
    return operation == SUM ? sum : operation == PRODUCT ? product : operation == MINIMUM ? minimum(a, b) : maximum(a, b);
}

void main() {
    find_row();
    VECTOR none = VECTOR(IDENTITY), result = none;
#if MEASURES
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) result = combine(result, mix(none, held[k], in_row(batch, k)), OPERATION);
    }
    result = across_piece(result, OPERATION);
#else
    for (int turn = 0; turn < rolled(TURNS); ++turn) result = combine(result, read_note(0, turn, none), OPERATION);
    result = across_notes(result, OPERATION);
#endif
#if FINISHES
    store_result(result);
#else
    leave_note(0, result);
#endif
}
