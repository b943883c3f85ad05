#version 310 es
// Enters each update in the ledger. A real sum takes two dispatches, of which the second ADDS. A negative index counts
// from the end, and one out of range faults. An invocation owns one update.
#include "kernel.glsl"
#include "deposit.glsl"

int load_index(int outer, int k, int inner);
#if KIND != LAST
SCALAR load_update(int outer, int k, int inner);
#endif
#if ADDS
int add_ledger(int word, int copy, int account, int value);
#else
int lower_ledger(int word, int copy, int account, int value);
#endif

#if KIND == REAL_SUM && ADDS
int load_ledger(int word, int copy, int account);

// Beside an infinity, WHOLE counts the positive ones and WRAPS the negative ones.
void add_real(int copy, int account, float term) {
    int bits = floatBitsToInt(term), magnitude = bits & LAST_KEY, largest = -load_ledger(SCALE, copy, account);
    int digits = (magnitude - ((exponent_of(magnitude) - 1) << 23)) << GUARD_BITS;
    int below = exponent_of(largest) - exponent_of(magnitude);
    digits = bits < 0 ? -digits : digits;
    int whole = digits >> min(below, 31);
    int fraction = below < 32 ? (digits << 1) << max(31 - below, 0) : digits >> clamp(below - 32, 0, 31);
    if (below > 60 || largest >= INFINITE_BITS) {
        whole = int(bits == INFINITE_BITS);
        fraction = 0;
    }
    if (fraction != 0) {
        uint sum = uint(add_ledger(FRACTION, copy, account, fraction)) + uint(fraction);
        whole += int(sum < uint(fraction));
    }
    int before = add_ledger(WHOLE, copy, account, whole), after = int(uint(before) + uint(whole));
    bool wraps = ((before ^ after) & (whole ^ after)) < 0;
    if (wraps || (bits < 0 && magnitude == INFINITE_BITS)) add_ledger(WRAPS, copy, account, whole > 0 ? 1 : -1);
}
#endif

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= OUTER * COUNT * INNER) return;
    int outer = quotient(i, COUNT * INNER), k = remainder(quotient(i, INNER), COUNT), inner = remainder(i, INNER);
    int index = load_index(outer, k, inner), copy = remainder(quotient(i, 128), COPIES);
    if (index < -EXTENT || index >= EXTENT) fault();
    int account = (outer * EXTENT + clamp(index < 0 ? index + EXTENT : index, 0, EXTENT - 1)) * INNER + inner;
#if KIND == LAST
    lower_ledger(0, copy, account, ~k);
#elif KIND == WHOLE_SUM
    add_ledger(0, copy, account, load_update(outer, k, inner));
#elif KIND != REAL_SUM
    lower_ledger(0, copy, account, extreme_key(load_update(outer, k, inner)));
#elif ADDS
    add_real(copy, account, load_update(outer, k, inner));
#else
    lower_ledger(SCALE, copy, account, -(floatBitsToInt(load_update(outer, k, inner)) & LAST_KEY));
#endif
}
