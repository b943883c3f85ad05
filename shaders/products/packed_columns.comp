#version 310 es
// Multiplies a few rows by a matrix of packed codes (see packed.glsl), for a software renderer.
// A team (see teams.glsl) is one invocation here. It owns four of the COLUMNS outputs of one row, which share each load
// of the source. It loads each block's scales and zero points once.
#include "teams.glsl"
#include "packed.glsl"

#define EACH_COLUMN(f) f(columns.x), f(columns.y), f(columns.z), f(columns.w)
#define ZERO_OF(column) load_zero(column, block)
#define SCALE_OF(column) load_scale(column, block)
#define BITS_OF(column) uint(load_codes(column, word))

void main() {
    ivec4 columns = min(4 * own_column() + ivec4(0, 1, 2, 3), COLUMNS - 1);
    vec4 sum = vec4(0.0);
    for (int block = 0; block < unknown(WORDS / BLOCK_WORDS); ++block) {
        ZERO zeros[4] = ZERO[](EACH_COLUMN(ZERO_OF));
        vec4 steps = vec4(0.0);
        for (int word = block * BLOCK_WORDS; word < (block + 1) * BLOCK_WORDS; ++word) {
            uvec4 bits = uvec4(EACH_COLUMN(BITS_OF));
            for (int quad = 0; quad < QUADS; ++quad) {
                steps += read_source(QUADS * word + quad, true) * mat4(
                    steps_in(bits.x, quad, zeros[0]), steps_in(bits.y, quad, zeros[1]),
                    steps_in(bits.z, quad, zeros[2]), steps_in(bits.w, quad, zeros[3]));
            }
        }
        sum += steps * vec4(EACH_COLUMN(SCALE_OF));
    }
    store_team_sum(sum);
}
