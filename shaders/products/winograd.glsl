// What the shaders of Winograd's convolution share. A *patch* of 6x6 source pixels gives a *block* of 7 - WINDOW
// outputs each way. That takes 36 products for each pair of channels, a quarter of what 3x3 windows take directly.
// Patch and window are first transformed into their values at 6x6 *points*. The products are summed over the input
// channels point by point, and a third transform turns those sums into the block. Each transform works in place on a
// line of six, and is applied along both axes.
// Along an axis the points are 0, A, -A, B, -B and infinity. These round about half as badly as the usual 1 and 2.
#include "kernel.glsl"
#include "window.glsl"

const int SPAN = 6;
const ivec2 BLOCK = SPAN + 1 - WINDOW.xy;
const float A = 0.70710678, B = 1.41421356, AA = 0.5, BB = 2.0;

#define IN_SLICES (CEIL_DIV(INPUTS, 4))
#define OUT_SLICES (CEIL_DIV(OUTPUTS, 4))

void transform_source(inout vec4 line[SPAN]) {
    vec4 even_a = line[4] - BB * line[2], odd_a = line[3] - BB * line[1];
    vec4 even_b = line[4] - AA * line[2], odd_b = line[3] - AA * line[1];
    line[0] += line[4] - (AA + BB) * line[2];
    line[5] += line[1] - (AA + BB) * line[3];
    line[1] = even_a + A * odd_a;
    line[2] = even_a - A * odd_a;
    line[3] = even_b + B * odd_b;
    line[4] = even_b - B * odd_b;
}

// Takes the first `taps` entries as a polynomial's coefficients, and evaluates it at the points. The values are divided
// by the factors that transform_source() brings in.
void transform_weights(inout vec4 line[SPAN], int taps) {
    const float OVER_A = 0.5 / (AA * (AA - BB)), OVER_B = 0.5 / (BB * (BB - AA));
    vec4 even_a = OVER_A * line[0], odd_a = OVER_A * A * line[1];
    vec4 even_b = OVER_B * line[0], odd_b = OVER_B * B * line[1];
    if (taps > 2) even_a += OVER_A * AA * line[2], even_b += OVER_B * BB * line[2];
    if (taps > 3) odd_a += OVER_A * A * AA * line[3], odd_b += OVER_B * B * BB * line[3];
    if (taps > 4) even_a += OVER_A * AA * AA * line[4], even_b += OVER_B * BB * BB * line[4];
    line[5] = line[taps - 1];
    line[1] = even_a + odd_a;
    line[2] = even_a - odd_a;
    line[3] = even_b + odd_b;
    line[4] = even_b - odd_b;
}

// Leaves the results in the first `outputs` places.
void transform_sums(inout vec4 line[SPAN], int outputs) {
    vec4 even_a = line[1] + line[2], odd_a = line[1] - line[2];
    vec4 even_b = line[3] + line[4], odd_b = line[3] - line[4];
    line[0] += even_a + even_b;
    line[1] = A * odd_a + B * odd_b;
    line[2] = AA * even_a + BB * even_b;
    line[3] = A * AA * odd_a + B * BB * odd_b;
    line[4] = AA * AA * even_a + BB * BB * even_b;
    line[outputs - 1] += line[5];
}

// A plane has PATCHES each way. Under a dilation a block's pixels lie that far apart, and neighbouring blocks interleave.
#define IMAGE_PATCHES (PATCHES.x * PATCHES.y * OUT_SIZE.z)
#define ALL_PATCHES (BATCH * IMAGE_PATCHES)

// Returns the (x, y, z) of a patch's first output, and its image. Patches past the end repeat the last.
ivec4 block_origin(int number) {
    number = min(number, ALL_PATCHES - 1);
    int n = BATCH == 1 ? 0 : quotient(number, IMAGE_PATCHES);
    ivec3 at = unflatten(number - n * IMAGE_PATCHES, ivec3(PATCHES.xy, OUT_SIZE.z));
    ivec2 phase = ivec2(remainder(at.x, DILATION.x), remainder(at.y, DILATION.y));
    return ivec4((at.xy - phase) * BLOCK + phase, at.z, n);
}

ivec3 moved(ivec3 origin, int x, int y) { return origin + ivec3(x, y, 0) * DILATION; }

// A patch may reach past the source even where no window does.
bool is_within(ivec3 at, ivec3 size) { return uint(at.x) < uint(size.x) && uint(at.y) < uint(size.y); }

#if STORES_RESULTS
vec4 load_src(int n, int g, int slice, int pixel);
vec4 load_weights(int g, int slice, int tap, int i);

int output_pixel(ivec3 at) { return (at.z * OUT_SIZE.y + at.y) * OUT_SIZE.x + at.x; }
bool is_finite(vec4 v) { return (floatBitsToInt(v.x + v.y + v.z + v.w) & 0x7f800000) != 0x7f800000; }

// An infinity or a NaN in a patch spoils outputs whose windows do not hold it. So a result that is not finite is added up
// again from its own products, until it is done or all NaN.
vec4 repaired(int n, int g, int slice, ivec3 at, vec4 result) {
    if (is_finite(result)) return result;
    vec4 sum = vec4(0.0);
    for (int k = 0; k < unknown(INPUTS * TAPS); ++k) {
        int i = quotient(k, TAPS), tap = k - i * TAPS;
        if (all(isnan(sum))) break;
        ivec3 under = at * STRIDE - PAD + tap_offset(tap);
        vec4 x = only_if(inside(under), load_src(n, g, i >> 2, inside(under) ? input_pixel(under) : 0));
        sum += load_weights(g, slice, tap, i) * lane_of(x, i & 3);
    }
    return sum;
}
#endif
