#version 310 es
// A few rows times a matrix of packed codes, by teams (see teams.glsl). A result is one output.
#include "teams.glsl"
#include "packed.glsl"

void main() {
    float sum = 0.0;
    for (int pass = 0; pass < rolled(CEIL_DIV(WORDS, TEAM)); ++pass) {
        int word = min(pass * TEAM + own_member(), WORDS - 1);
        bool exists = WORDS % TEAM == 0 || pass * TEAM + own_member() < WORDS;
        int block = quotient(word, BLOCK_WORDS);
        ZERO zero = load_zero(own_column(), block);
        uint bits = uint(load_codes(own_column(), word));
        float steps = 0.0;
        for (int quad = 0; quad < rolled(QUADS); ++quad) {
            steps += dot(read_source(QUADS * word + quad, exists), steps_in(bits, quad, zero));
        }
        sum += mix(0.0, steps * load_scale(own_column(), block), exists);
    }
    store_team_sum(sum);
}
