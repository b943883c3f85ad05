#version 310 es
// dst = src, combined with what the ledger holds. Where the LAST update wins and a row of INNER elements has one index,
// the row has one account. An invocation owns four neighbours.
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

float power_of_two(int exponent) { return intBitsToFloat((exponent + 127) << 23); }

float plus_real_sum(float old, int largest, int whole, int wraps, int fraction) {
    // With a sign on the fraction, it cannot cancel the rest.
    float rounded = opaque(float(wraps) * 4294967296.0 + float(whole) + float(fraction < 0), 2);
    float units = rounded + float(fraction) / 4294967296.0;
    int exponent = exponent_of(min(largest, INFINITE_BITS)) - 150 - GUARD_BITS;  // too wide for one factor
    float sum = opaque(units * power_of_two(exponent >> 1), 1) * power_of_two(exponent - (exponent >> 1));
    if (largest >= INFINITE_BITS) {
        sum = largest > INFINITE_BITS || (whole != 0 && wraps != 0) ? NAN : whole != 0 ? INFINITY : -INFINITY;
    }
    return largest == 0 ? old : old + sum;
}

void main() {
    int quad = group_index() * THREADS + thread_index();
    if (quad >= CEIL_DIV(SIZE, 4)) return;
    VECTOR value = load_src(quad);
    ivec4 lowest = ivec4(LAST_KEY);
    for (int copy = 0; copy < rolled(COPIES); ++copy) {
        ivec4 first = load_ledger(0, copy, quad);
#if KIND == REAL_SUM
        ivec4 whole = load_ledger(WHOLE, copy, quad), wraps = load_ledger(WRAPS, copy, quad);
        ivec4 fraction = load_ledger(FRACTION, copy, quad);
        for (int lane = 0; lane < 4; ++lane) {
            value[lane] = plus_real_sum(value[lane], -first[lane], whole[lane], wraps[lane], fraction[lane]);
        }
#elif KIND == WHOLE_SUM
        value += first;
#else
        lowest = min(lowest, first);
#endif
    }
    for (int lane = 0; lane < 4; ++lane) {
#if KIND == LAST
        int i = min(4 * quad + lane, SIZE - 1), k = ~lowest[lane];
        SCALAR update = load_update(quotient(i, EXTENT * INNER), max(k, 0), remainder(i, INNER));
        value[lane] = k < 0 ? value[lane] : update;
#elif KIND == LEAST || KIND == GREATEST
        value[lane] = extreme(value[lane], lowest[lane]);
#endif
    }
    store_dst(quad, value);
}
