#version 310 es
// The sum, product, minimum or maximum of each row of LENGTH elements. A long row is cut into PIECES, each with a result
// of its own, for a second dispatch to finish. An invocation owns every SPLIT-th element of one piece.
#include "kernel.glsl"
#include "rows.glsl"

SCALAR load_src(int row, int column);
void store_dst(int piece, int row, SCALAR value);

const int SUM = 0, PRODUCT = 1, MINIMUM = 2;
const int STEPS = CEIL_DIV(LENGTH, PIECES * SPLIT);

SCALAR combine(SCALAR a, SCALAR b, int operation) {
    if (CHECKED) return SCALAR(operation == SUM ? checked_add(int(a), int(b)) : checked_multiply(int(a), int(b)));
    return operation == SUM ? a + b : operation == PRODUCT ? a * b : operation == MINIMUM ? minimum(a, b) : maximum(a, b);
}

void main() {
    int piece = quotient(own_row(), ROWS), row = remainder(own_row(), ROWS);
    SCALAR result = IDENTITY;
    for (int k = 0; k < STEPS; ++k) {
        int column = (piece * STEPS + k) * SPLIT + own_part();
        result = combine(result, column < LENGTH ? load_src(row, column) : IDENTITY, OPERATION);
    }
    result = across_row(result, OPERATION);
    if (own_part() == 0 && piece < PIECES) store_dst(piece, row, result);
}
