#version 310 es
// Multiplies a few rows of DEPTH floats by a matrix. A team (see teams.glsl) owns one slice of a row's outputs, and a
// member takes every TEAM-th quad of the inputs.
#include "teams.glsl"

vec4 load_weights(int slice, int input_index);

const int QUADS = DEPTH / 4;

void main() {
    vec4 sum = vec4(0.0);
    for (int pass = 0; pass < rolled(CEIL_DIV(QUADS, TEAM)); ++pass) {
        int quad = min(pass * TEAM + own_member(), QUADS - 1);
        bool exists = QUADS % TEAM == 0 || pass * TEAM + own_member() < QUADS;
        vec4 x = read_source(quad, exists), products = vec4(0.0);
        for (int k = 0; k < 4; ++k) products += x[k] * load_weights(own_column(), 4 * quad + k);
        sum += only_if(exists, products);
    }
    store_team_sum(sum);
}
