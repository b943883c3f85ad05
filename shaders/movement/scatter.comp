#version 310 es
// Copies src (ROWS, INNER) to dst, and combines each row with the updates (COUNT, INNER) whose target is that row.
// An invocation owns four elements of one row. The targets are sorted, so it finds its own updates by bisection and
// applies them in a fixed order, with no race.
#include "kernel.glsl"

VECTOR load_src(int row, int quad);
int load_target(int k);
VECTOR load_update(int k, int quad);
void store_dst(int row, int quad, VECTOR value);

#define QUADS (CEIL_DIV(INNER, 4))

SCALAR combine(SCALAR x0, SCALAR x1) { return COMBINATION; }

// Returns how many targets are less than `row`.
int targets_before(int row) {
    int low = 0, high = COUNT;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (load_target(middle) < row) low = middle + 1;
        else high = middle;
    }
    return low;
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= ROWS * QUADS) return;
    int row = quotient(i, QUADS), quad = remainder(i, QUADS);
    int first = targets_before(row), end = targets_before(row + 1);
    VECTOR value = load_src(row, quad);
    for (int k = LAST_WINS ? max(first, end - 1) : first; k < end; ++k) {
        VECTOR update = load_update(k, quad);
        value = VECTOR(combine(value.x, update.x), combine(value.y, update.y),
                       combine(value.z, update.z), combine(value.w, update.w));
    }
    store_dst(row, quad, value);
}
