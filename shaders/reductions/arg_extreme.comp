#version 310 es
// Finds the index of the highest key in each row: of the first among equals, or of the LAST. The load turns elements
// into integer keys, so the same code finds minima. row_batches.glsl shares out the rows.
#include "kernel.glsl"
#include "row_batches.glsl"

const int KEY = 0, INDEX = 1;  // the numbers of the notes, which also name the operations of combine()
const ivec4 LOWEST = ivec4(-2147483647 - 1), NOWHERE = ivec4(LAST ? -1 : 2147483647);

int combine(int a, int b, int operation) { return operation == KEY || LAST ? max(a, b) : min(a, b); }

ivec4 best = LOWEST, found = NOWHERE;

void consider(ivec4 key, ivec4 index) {
    found = mix(found, combine(found, index, INDEX), equal(key, best));
    found = mix(found, index, greaterThan(key, best));
    best = max(best, key);
}

void main() {
    find_row();
#if MEASURES
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        hold(batch);
        for (int k = 0; k < AT_ONCE; ++k) {
            bvec4 real = in_row(batch, k);
            consider(mix(LOWEST, held[k], real), mix(NOWHERE, columns_of(step_of(batch, k)), real));
        }
    }
#else
    for (int turn = 0; turn < rolled(TURNS); ++turn) consider(read_note(KEY, turn, LOWEST), read_note(INDEX, turn, NOWHERE));
#endif
    ivec4 top = across_piece(best, KEY), index = across_piece(mix(NOWHERE, found, equal(best, top)), INDEX);
#if FINISHES
    store_result(index);
#else
    leave_note(KEY, top);
    leave_note(INDEX, index);
#endif
}
