#version 310 es
// The first half of squeeze-and-excite: takes the mean of each channel of src (images, CHANNELS, AREA), and multiplies
// the means by a matrix with HIDDEN outputs.
// A group takes a block of channels and one of the PIECES of the area, and leaves its *share* of the product for
// excite.comp to add up. A team of TEAM invocations sums one slice of channels. Each member then multiplies that by the
// weights of one slice of outputs.
#include "kernel.glsl"

#define PARTIAL vec4
const int TEAM_STRIDE = 1, TEAMS = THREADS / TEAM, BLOCKS = CEIL_DIV(CHANNELS, 4 * TEAMS);

BEGIN_SHARED
SHARED vec4 partial[THREADS];
END_SHARED

#include "across.glsl"

vec4 load_src(int n, int slice, int pixel);
vec4 load_weights(int slice, int channel);
void store_share(int n, int share, int slice, vec4 value);

vec4 combine(vec4 a, vec4 b, int operation) { return a + b; }

void main() {
    int t = thread_index(), member = remainder(t, TEAM);
    int n = quotient(group_index(), BLOCKS * PIECES), share = remainder(group_index(), BLOCKS * PIECES);
    int slice = remainder(share, BLOCKS) * TEAMS + quotient(t, TEAM), piece = quotient(share, BLOCKS);

    vec4 weights[4];  // asked for first, so that they arrive while the pixels do
    for (int k = 0; k < 4; ++k) weights[k] = load_weights(min(member, (HIDDEN - 1) / 4), min(4 * slice + k, CHANNELS - 1));

    vec4 sum = vec4(0.0);
    for (int batch = 0; batch < rolled(CEIL_DIV(AREA, PIECES * TEAM * AT_ONCE)); ++batch) {
        for (int k = 0; k < AT_ONCE; ++k) {
            int pixel = ((batch * AT_ONCE + k) * PIECES + piece) * TEAM + member;
            sum += only_if(pixel < AREA, load_src(n, min(slice, (CHANNELS - 1) / 4), min(pixel, AREA - 1)));
        }
    }
    vec4 mean = across_team(sum, 0) / float(AREA), product = vec4(0.0);
    for (int k = 0; k < 4; ++k) product += only_if(4 * slice + k < CHANNELS, mean[k] * weights[k]);

    ours(partial)[t] = product;
    sync_shared();
    if (4 * t >= HIDDEN) return;
    for (int team = 1; team < rolled(TEAMS); ++team) product += ours(partial)[team * TEAM + t];
    store_share(n, share, t, product);
}
