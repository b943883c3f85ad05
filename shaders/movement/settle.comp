#version 310 es
// The second half of a scatter: dst is src (OUTER, EXTENT, INNER), combined with all copies of the ledger that
// deposit.glsl describes. An invocation owns four neighbouring elements.
// Where the LAST update wins and one index serves a whole row of INNER elements, those share one account.
#include "kernel.glsl"
#include "deposit.glsl"

VECTOR load_src(int quad);
ivec4 load_ledger(int word, int copy, int quad);
#if KIND == LAST
SCALAR load_update(int outer, int k, int inner);
#endif
void store_dst(int quad, VECTOR value);

#define SIZE (OUTER * EXTENT * INNER)

int extreme(int old, int key) { return extreme_key(min(extreme_key(old), key)); }
float extreme(float old, int key) {
    int plain = extreme_key(key);
    float found = key == ~LAST_KEY ? NAN : intBitsToFloat(plain < 0 ? -plain | ~LAST_KEY : plain);
    return key < extreme_key(old) ? found : old;
}

ivec4 add_to_digits(inout ivec4 digits, ivec4 amounts) {
    return ivec4(add_to_digit(digits.x, amounts.x), add_to_digit(digits.y, amounts.y),
                 add_to_digit(digits.z, amounts.z), add_to_digit(digits.w, amounts.w));
}

ivec4 with_marks(ivec4 a, ivec4 b) { return ivec4(a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w); }

// Returns the float that is worth `leading` units of the digit at `place`. The scaling is done on the exponent's bits,
// as a GPU may flush subnormals.
float rounded_sum(float leading, int place, int marks) {
    int bits = floatBitsToInt(abs(leading)), exponent = (bits >> 23) + 32 * place - 149;
    bits = exponent > 0 ? (bits & 0x7fffff) | (min(exponent, 255) << 23) : int(min(abs(leading), 8388608.0));
    float sum = with_sign_of(intBitsToFloat(min(bits, INFINITE_BITS)), leading);
    if (leading == 0.0) sum = intBitsToFloat(marks == 0 ? ~LAST_KEY : 0);
    marks &= HAS_NAN;
    return marks == 0 ? sum : marks == HAS_NAN ? NAN : marks == HAS_INFINITY ? INFINITY : -INFINITY;
}

// The old values and all the copies are added up digit by digit, so that only the result is rounded.
vec4 plus_real_sums(vec4 old, int quad) {
    ivec4 marks = ivec4(0);
    for (int copy = 0; copy < rolled(COPIES); ++copy) marks = with_marks(marks, load_ledger(MARKS, copy, quad));

    ivec4 carries = ivec4(0), top = ivec4(0);  // the place of the highest digit that is not 0
    vec4 leading = vec4(0.0);  // the sum in units of that digit
    for (int place = 0; place < unknown(DIGITS); ++place) {
        ivec4 digits = carries;
        for (int lane = 0; lane < 4; ++lane) {
            Term term = term_of(old[lane]);
            carries[lane] = term.place == place ? term.high : 0;
            carries[lane] += add_to_digit(digits[lane], term.place == place ? term.low : 0);
            marks[lane] |= term.marks;
        }
        for (int copy = 0; copy < rolled(COPIES); ++copy) {
            ivec4 amounts = load_ledger(place, copy, quad);
            carries += add_to_digits(digits, amounts);
            marks = with_marks(marks, HAS_ZERO * ivec4(notEqual(amounts, ivec4(0))));
        }
        vec4 fraction = mix(vec4(0.0), leading / 4294967296.0, equal(top, ivec4(place - 1)));  // lower ones round away
        leading = mix(vec4(digits) + fraction, leading, equal(digits, ivec4(0)));
        top = mix(ivec4(place), top, equal(digits, ivec4(0)));
    }
    for (int lane = 0; lane < 4; ++lane) old[lane] = rounded_sum(leading[lane], top[lane], marks[lane]);
    return old;
}

void main() {
    int quad = group_index() * THREADS + thread_index();
    if (quad >= CEIL_DIV(SIZE, 4)) return;
    VECTOR value = load_src(quad);
#if KIND == REAL_SUM
    value = plus_real_sums(value, quad);
#elif KIND == WHOLE_SUM
    for (int copy = 0; copy < rolled(COPIES); ++copy) value += load_ledger(0, copy, quad);
#else
    ivec4 lowest = ivec4(LAST_KEY);
    for (int copy = 0; copy < rolled(COPIES); ++copy) lowest = min(lowest, load_ledger(0, copy, quad));
    for (int lane = 0; lane < 4; ++lane) {
#if KIND == LAST
        int i = min(4 * quad + lane, SIZE - 1), k = ~lowest[lane];
        SCALAR update = load_update(quotient(i, EXTENT * INNER), max(k, 0), remainder(i, INNER));
        value[lane] = k < 0 ? value[lane] : update;
#else
        value[lane] = extreme(value[lane], lowest[lane]);
#endif
    }
#endif
    store_dst(quad, value);
}
