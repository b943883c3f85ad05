#version 310 es
// Multiplies a few rows by a matrix of packed codes (see packed.glsl). A team (see teams.glsl) owns LANES of the
// COLUMNS outputs of one row, either one or four, which share each load of the source. A member takes every TEAM-th
// word.
#include "teams.glsl"
#include "packed.glsl"

void main() {
    vec4 sums = vec4(0.0);
    for (int pass = 0; pass < rolled(CEIL_DIV(WORDS, TEAM)); ++pass) {
        int word = min(pass * TEAM + own_member(), WORDS - 1);
        bool exists = WORDS % TEAM == 0 || pass * TEAM + own_member() < WORDS;
        int block = quotient(word, BLOCK_WORDS);
        ZERO zeros[LANES];
        uint bits[LANES];
        vec4 scales = vec4(0.0), steps = vec4(0.0);
        for (int lane = 0; lane < LANES; ++lane) {
            int column = COLUMNS % LANES == 0 ? LANES * own_column() + lane : min(LANES * own_column() + lane, COLUMNS - 1);
            zeros[lane] = load_zero(column, block);
            bits[lane] = uint(load_codes(column, word));
            scales[lane] = load_scale(column, block);
        }
        for (int quad = 0; quad < rolled(QUADS); ++quad) {
            vec4 x = read_source(QUADS * word + quad, exists);
            for (int lane = 0; lane < LANES; ++lane) steps[lane] += dot(x, steps_in(bits[lane], quad, zeros[lane]));
        }
        sums += only_if(exists, steps * scales);
    }
    store_team_sum(SUM(sums));
}
