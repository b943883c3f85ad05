#version 310 es
// Filters an image (see image.glsl): each element of dst comes from the WINDOW around it, in the way that KIND says.
// The window's weights are the factors of a sum, and a mask for minima, maxima and medians.
// Away from the edges, an invocation owns a quad of four neighbouring elements. Near an edge, each element has an
// invocation of its own. Those are slow, so they come first, in EDGE_GROUPS groups.
#include "kernel.glsl"
#include "image.glsl"

SCALAR load_weight(int tap);  // after the last comes the divisor
void store_dst(int quad, VECTOR value);
void store_edge(int index, SCALAR value);

const int SUM = 0, QUOTIENT = 1, MINIMUM = 2, MAXIMUM = 3, MEDIAN = 4, MEDIAN_OF_NINE = 5, PEAK = 6;
const ivec2 RADIUS = WINDOW / 2;
const int TAPS = WINDOW.x * WINDOW.y;
#define PITCH (SIZE.x * CHANNELS)
#define COUNT (SIZE.y * PITCH)

// These convert values to keys and back. A key is an unsigned number of KEY_BITS bits that sorts as its value does.
uint key_of(float value) { return floatBitsToUint(value) ^ (uint(floatBitsToInt(value) >> 31) | 0x80000000u); }
float float_of(uint key) { return uintBitsToFloat(key ^ (uint(~int(key) >> 31) | 0x80000000u)); }
uvec4 key_of(ivec4 value) { return uvec4(value - int(LOWEST)); }
uvec4 key_of(vec4 value) { return uvec4(key_of(value.x), key_of(value.y), key_of(value.z), key_of(value.w)); }
void from_key(uvec4 key, out ivec4 value) { value = ivec4(key) + int(LOWEST); }
void from_key(uvec4 key, out vec4 value) {
    value = vec4(float_of(key.x), float_of(key.y), float_of(key.z), float_of(key.w));
}

vec4 divided(vec4 sum, float divisor) { return sum / divisor; }
ivec4 divided(ivec4 sum, int divisor) { return sign(sum) * ivec4(uvec4(abs(sum)) / uint(max(divisor, 1))); }

VECTOR result;
VECTOR least, second, third, fourth;  // for MEDIAN_OF_NINE: the smallest so far, with `result` as the fifth
VECTOR centre;  // for a PEAK
uvec4 trial;  // for a MEDIAN: the key being tried; `balance` is the taps below it less the others
ivec4 balance;

void visit(int tap, VECTOR value) {
    if (KIND == PEAK) {  // a peak is at least each neighbour before it, and more than each after it
        result = mix(VECTOR(0), result, tap <= TAPS / 2 ? greaterThanEqual(centre, value) : greaterThan(centre, value));
    } else if (KIND == MEDIAN_OF_NINE) {
        result = max(fourth, min(result, value));
        fourth = max(third, min(fourth, value));
        third = max(second, min(third, value));
        second = max(least, min(second, value));
        least = min(least, value);
    } else if (KIND == MEDIAN) {
        ivec4 counts = ivec4(load_weight(tap) != SCALAR(0));
        balance += mix(-counts, counts, lessThan(key_of(value), trial));
    } else {
        SCALAR weight = load_weight(tap);
        VECTOR next = KIND == MINIMUM ? min(result, value) : KIND == MAXIMUM ? max(result, value) : result + weight * value;
        result = (KIND <= QUOTIENT && !IS_FLOAT) || weight != SCALAR(0) ? next : result;
    }
}

// next_four() returns the four elements that lie `distance` after those from `own` on. It may reuse the `earlier` four
// of the same row, which before_row() gives for the row's first tap.
#if IS_GREY  // each tap brings one new element
SCALAR load_src(int index);
SCALAR element(int index) { return load_src(index); }

VECTOR before_row(int first) { return VECTOR(0, element(first), element(first + 1), element(first + 2)); }
VECTOR next_four(int own, int distance, VECTOR earlier) { return VECTOR(earlier.yzw, element(own + distance + 3)); }
#else  // two whole quads are cheaper than the new elements alone
VECTOR load_src(int quad);

SCALAR element(int index) {
    VECTOR four = load_src(index >> 2), pair = (index & 2) == 0 ? four.xyxy : four.zwzw;
    return (index & 1) == 0 ? pair.x : pair.y;
}

VECTOR before_row(int first) { return VECTOR(0); }

VECTOR next_four(int own, int distance, VECTOR earlier) {
    int first = (own >> 2) + (distance >> 2), shift = distance & 3;
    VECTOR a = load_src(first), b = load_src(first + min(shift, 1));
    return shift == 0 ? a : shift == 1 ? VECTOR(a.yzw, b.x) : shift == 2 ? VECTOR(a.zw, b.xy) : VECTOR(a.w, b.xyz);
}
#endif

// `own` is the first element of a quad if `is_inner`. Otherwise it is the only one, and all four lanes are alike.
void visit_window(bool is_inner, int own) {
    ivec2 corner = position_of(quotient(own, CHANNELS), SIZE.x) - RADIUS;
    for (int y = 0; y < rolled(WINDOW.y); ++y) {
        int start = (y - RADIUS.y) * PITCH - RADIUS.x * CHANNELS;
        VECTOR values = is_inner ? before_row(own + start) : VECTOR(0);
        for (int x = 0; x < rolled(WINDOW.x); ++x) {
            ivec2 at = corner + ivec2(x, y);
            if (is_inner) values = next_four(own, start + x * CHANNELS, values);
            else values = VECTOR(bordered(element(element_at(at, remainder(own, CHANNELS))), at));
            visit(y * WINDOW.x + x, values);
        }
    }
}

// Finds the median bit by bit, as the largest key below which lie at most half of the taps.
VECTOR median(bool is_inner, int own) {
    uvec4 found = uvec4(0);
    for (int bit = opaque(KEY_BITS - 1, 1); bit >= 0; --bit) {
        trial = found + (1u << bit);
        balance = ivec4(0);
        visit_window(is_inner, own);
        found = mix(found, trial, lessThanEqual(balance, ivec4(0)));
    }
    from_key(found, result);
    return result;
}

VECTOR filtered(bool is_inner, int own) {
    if (KIND == MEDIAN) return median(is_inner, own);
    result = least = second = third = fourth = VECTOR(IDENTITY);
    if (KIND == PEAK) result = centre = is_inner ? next_four(own, 0, before_row(own)) : VECTOR(element(own));
    visit_window(is_inner, own);
    return KIND == QUOTIENT ? divided(result, load_weight(KIND == QUOTIENT ? TAPS : 0)) : result;
}

// Whether the windows of all four elements lie inside the image.
bool is_inner_quad(int quad) {
    ivec2 first = position_of(4 * quad, PITCH), margin = RADIUS * ivec2(CHANNELS, 1);
    return all(greaterThanEqual(first, margin)) && all(lessThan(first + margin + ivec2(3, 0), ivec2(PITCH, SIZE.y)));
}

// Returns the quad with this number among those that may be near an edge, or -1. They are numbered row by row, each in
// the row where it starts. The rows at the top and the bottom have ROW_QUADS numbers each. The others have SIDE_QUADS
// from their start, and as many from their end.
int edge_quad(int number) {
    int in_whole_rows = 2 * RADIUS.y * ROW_QUADS;
    bool is_whole_row = number < in_whole_rows;
    ivec2 at = is_whole_row ? position_of(number, ROW_QUADS) : position_of(number - in_whole_rows, 2 * SIDE_QUADS);
    bool is_at_top = is_whole_row && at.y < RADIUS.y;
    int row = is_at_top ? at.y : is_whole_row ? SIZE.y - 2 * RADIUS.y + at.y : RADIUS.y + at.y;
    bool row_exists = is_whole_row ? row < SIZE.y && (is_at_top || row >= RADIUS.y) : row < SIZE.y - RADIUS.y;

    int first = (row * PITCH + 3) >> 2, end = (row * PITCH + PITCH + 3) >> 2;
    bool is_from_start = is_whole_row || at.x < SIDE_QUADS;
    int quad = is_from_start ? first + at.x : end - 2 * SIDE_QUADS + at.x;
    return row_exists && quad < end && (is_from_start || quad >= first + SIDE_QUADS) ? quad : -1;
}

void main() {
    int number = group_index() * THREADS + thread_index();
    if (group_index() < EDGE_GROUPS) {
        int quad = edge_quad(number >> 2), index = 4 * quad + (number & 3);
        if (quad >= 0 && index < COUNT && !is_inner_quad(quad)) store_edge(index, filtered(false, index).x);
    } else {
        int quad = number - EDGE_GROUPS * THREADS;
        if (is_inner_quad(quad)) store_dst(quad, filtered(true, 4 * quad));
    }
}
