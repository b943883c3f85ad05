#version 310 es
// ONNX's DynamicQuantizeLinear: finds the range of a tensor, derives a scale and a zero point from it, and quantizes.
// The tensor is read as (QUADS, PLANE) vectors. A block is ITEMS x THREADS of them, and a group owns every GROUPS-th
// block.
// A first dispatch, which SURVEYS, stores the range of each group's blocks. In the second, every group finds the range
// of those ranges, and quantizes its blocks. A small tensor needs no survey, as every group can read all of it.
#include "kernel.glsl"
#include "fixed_point.glsl"

vec4 load_src(int quad, int position);
#if SURVEYS
void store_range(int quad, int group, vec4 ends);
#else
vec4 load_seen(int quad, int position);  // SEEN_QUADS x SEEN_PLANE vectors with the tensor's range
void store_steps(int quad, int position, ivec4 steps);
void store_encoding(int index, float value);  // the scale, and the zero point
#endif

#define COUNT (QUADS * PLANE)
const int BLOCK = ITEMS * THREADS;

// The ends of the range are kept as the floats' bits. The largest int belongs to the highest value, and the largest
// uint to the lowest negative one. A NaN beats all numbers on the side of its sign.
const uint MINUS_ZERO = 0x80000000u;
int highest = 0;
uint lowest = MINUS_ZERO;

BEGIN_SHARED
SHARED int group_highest;
SHARED uint group_lowest;
END_SHARED

void see(vec4 values) {
    ivec4 high = floatBitsToInt(values);
    uvec4 low = floatBitsToUint(values);
    highest = max(highest, max(max(high.x, high.y), max(high.z, high.w)));
    lowest = max(lowest, max(max(low.x, low.y), max(low.z, low.w)));
}

// Returns the least and the greatest of 0 and of all that the group has seen.
vec2 group_range(bool has_seen) {
    if (thread_index() == 0) {
        ours(group_highest) = 0;
        ours(group_lowest) = MINUS_ZERO;
    }
    sync_shared();
    if (has_seen) {
        atomicMax(ours(group_highest), highest);
        atomicMax(ours(group_lowest), lowest);
    }
    sync_shared();
    return vec2(uintBitsToFloat(ours(group_lowest)), intBitsToFloat(ours(group_highest)));
}

// The vectors from `first` on that an invocation loads at once. Past the end, the last one repeats.
vec4 items[ITEMS];

void load_items(int first) {
    for (int k = 0; k < ITEMS; ++k) {
        int i = min(first + k * THREADS, COUNT - 1);
        items[k] = load_src(quotient(i, PLANE), remainder(i, PLANE));
    }
}

int first_item() { return group_index() * BLOCK + thread_index(); }

#if SURVEYS
void main() {
    for (int first = first_item(); first < unknown(COUNT); first += GROUPS * BLOCK) {
        load_items(first);
        for (int k = 0; k < ITEMS; ++k) see(items[k]);
    }
    vec2 range = group_range(true);
    if (thread_index() == 0) store_range(0, group_index(), range.xyxy);
}
#else
#define SEEN (SEEN_QUADS * SEEN_PLANE)

// rounded_quotient() for four values. If the range `is_ordinary`, no quotient passes 256, and GLSL's own is within 5e-5.
vec4 whole_quotients(vec4 values, float scale, bool is_ordinary) {
    vec4 near = values / scale, whole = roundEven(near), off = abs(near - whole);
    if (!is_ordinary || max(max(off.x, off.y), max(off.z, off.w)) > 0.4999) {
        for (int lane = 0; lane < unknown(4); ++lane) {
            whole = vec4(whole.yzw, whole_steps(exact_quotient(values.x, scale), 0.0));
            values = values.yzwx;
        }
    }
    return whole;
}

void main() {
    load_items(first_item());  // these loads run while the range is found
    for (int pass = 0; pass < rolled(CEIL_DIV(SEEN, THREADS)); ++pass) {
        int i = min(pass * THREADS + thread_index(), SEEN - 1);
        see(load_seen(quotient(i, SEEN_PLANE), remainder(i, SEEN_PLANE)));
    }
    vec2 range = group_range(thread_index() < SEEN);
    bool has_nan = isnan(range.x) || isnan(range.y);
    float span = range.y - range.x;
    float scale = exact_quotient(span, 255.0);  // 0 if it is subnormal, and the range then counts as empty
    scale = !has_nan && scale > 0.0 ? scale : 1.0;
    int zero = has_nan ? 0 : int(min(rounded_quotient(-range.x, scale, 0.0), 255.0));
    bool is_ordinary = !has_nan && span > 1e-25 && span < 1e25;
    if (first_item() < 2) store_encoding(first_item(), first_item() == 0 ? scale : float(zero));

    for (int first = first_item(); first < unknown(COUNT); first += GROUPS * BLOCK) {
        vec4 values[ITEMS] = items;
        if (LOOPS) load_items(first + GROUPS * BLOCK);
        for (int k = 0; k < ITEMS; ++k) {
            int i = first + k * THREADS;
            ivec4 steps = clamp(ivec4(whole_quotients(values[k], scale, is_ordinary)), -zero, 255 - zero);
            if (i < COUNT) store_steps(quotient(i, PLANE), remainder(i, PLANE), steps);
        }
    }
}
#endif
