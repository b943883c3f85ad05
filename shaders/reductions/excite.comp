#version 310 es
// The second half of squeeze-and-excite. Each group adds up the SHARES partial products that squeeze.comp left for one
// image, and applies their bias and activation to get HIDDEN values. It multiplies those by a matrix, into dst (images,
// OUTPUTS). A team of TEAM invocations owns one slice of the outputs, and each member takes one hidden slice.
#include "kernel.glsl"

#define PARTIAL vec4
const int TEAM_STRIDE = 1, TEAMS = THREADS / TEAM, BLOCKS = CEIL_DIV(OUTPUTS, 4 * TEAMS);
const int ADDERS = min(min(TEAMS, SHARES), 16);  // the teams that load shares

BEGIN_SHARED
SHARED vec4 partial[THREADS];
END_SHARED

#include "across.glsl"

vec4 load_share(int n, int share, int slice);
vec4 finish_hidden(int n, int slice, vec4 sum);
vec4 load_weights(int slice, int hidden);
void store_dst(int n, int slice, vec4 value);

vec4 combine(vec4 a, vec4 b, int operation) { return a + b; }

void main() {
    int t = thread_index(), team = quotient(t, TEAM), member = remainder(t, TEAM), own = min(member, (HIDDEN - 1) / 4);
    int n = quotient(group_index(), BLOCKS), slice = remainder(group_index(), BLOCKS) * TEAMS + team;

    vec4 weights[4];  // asked for first, so that they arrive while the shares do
    for (int k = 0; k < 4; ++k) weights[k] = load_weights(min(slice, (OUTPUTS - 1) / 4), min(4 * member + k, HIDDEN - 1));

    vec4 sum = vec4(0.0);
    for (int turn = 0; turn < rolled(CEIL_DIV(SHARES, ADDERS)); ++turn) {
        int share = turn * ADDERS + team;
        sum += only_if(share < SHARES, load_share(n, min(share, SHARES - 1), own));
    }
    ours(partial)[t] = sum;
    sync_shared();
    sum = vec4(0.0);
    for (int adder = 0; adder < rolled(ADDERS); ++adder) sum += ours(partial)[adder * TEAM + member];
    sync_shared();

    vec4 hidden = finish_hidden(n, own, sum), product = vec4(0.0);
    for (int k = 0; k < 4; ++k) product += only_if(4 * member + k < HIDDEN, hidden[k] * weights[k]);
    product = across_team(product, 0);
    if (member == 0 && 4 * slice < OUTPUTS) store_dst(n, slice, product);
}
