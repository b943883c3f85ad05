#version 310 es
// Computes HOG's histograms of gradient directions, into dst (cells, BINS). There are CELLS (x, y) cells of CELL
// pixels. Each pixel shares its magnitude between the two bins around its *position*, which is its direction counted in
// bins and wraps around. An invocation owns four bins of one cell.
#include "kernel.glsl"

float load_magnitude(int y, int x);
float load_position(int y, int x);
void store_dst(int cell, int slice, vec4 value);

const int SLICES = CEIL_DIV(BINS, 4);

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= CELLS.x * CELLS.y * SLICES) return;
    int cell = quotient(i, SLICES), slice = remainder(i, SLICES);
    ivec2 corner = ivec2(remainder(cell, CELLS.x), quotient(cell, CELLS.x)) * CELL;
    ivec4 bins = 4 * slice + ivec4(0, 1, 2, 3);
    vec4 sums = vec4(0.0);
    for (int k = 0; k < rolled(CELL.x * CELL.y); ++k) {
        ivec2 at = corner + ivec2(remainder(k, CELL.x), quotient(k, CELL.x));
        float magnitude = load_magnitude(at.y, at.x),
              position = max(load_position(at.y, at.x), 0.0), share = fract(position);
        int first = remainder(int(position), BINS), second = remainder(first + 1, BINS);
        sums += magnitude * (vec4(equal(bins, ivec4(first))) * (1.0 - share) + vec4(equal(bins, ivec4(second))) * share);
    }
    store_dst(cell, slice, sums);
}
