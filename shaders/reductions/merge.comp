#version 310 es
// One round of a merge sort of (ROWS, LENGTH) values with their indices. It merges a row's sorted runs in pairs, and
// stores the first KEPT of each pair where the pair starts. An invocation owns four of a row's STORED results.
#include "kernel.glsl"
#include "merging.glsl"

SCALAR load_value(int row, int i);
int load_index(int row, int i);
void store_value(int row, int quad, VECTOR value);
void store_index(int row, int quad, ivec4 index);

uniform int run;  // from one run's start to the next; a power of two

int row;

ivec2 entry_at(int place) { return ivec2(rank_key(load_value(row, place)), place); }

void main() {
    int i = group_index() * THREADS + thread_index();
    row = quotient(i, CEIL_DIV(STORED, 4));
    int first = remainder(i, CEIL_DIV(STORED, 4)) * 4, rank = first & (2 * run - 1), start = first - rank;
    if (row >= ROWS || rank >= KEPT) return;
    ivec2 starts = ivec2(start, start + min(run, LENGTH - start));
    ivec2 lengths = min(LENGTH - starts, min(run, KEPT));
    if (lengths.y == 0) starts.y = start + 1;  // so that the place before its end holds an entry
    begin_merge(starts, lengths, rank);
    VECTOR values;
    ivec4 indices;
    for (int lane = 0; lane < 4; ++lane) {
        int place = next_merged().y;
        values[lane] = load_value(row, place);
        indices[lane] = load_index(row, place);
    }
    store_value(row, quotient(first, 4), values);
    store_index(row, quotient(first, 4), indices);
}
