#version 310 es
// The first half of a scatter: enters updates (OUTER, COUNT, INNER) in the ledger that deposit.glsl describes, at
// indices of the same shape. An invocation owns one update. A negative index counts from the end, and one out of range
// faults.
#include "kernel.glsl"
#include "deposit.glsl"

int load_index(int outer, int k, int inner);
#if KIND != LAST
SCALAR load_update(int outer, int k, int inner);
#endif
int add_ledger(int word, int copy, int account, int value);
int lower_ledger(int word, int copy, int account, int value);
int mark_ledger(int word, int copy, int account, int marks);

#if KIND == REAL_SUM
// Adds a float to an exact sum. Each carry goes on to the next digit in an atomic operation of its own.
void add_real(int copy, int account, Term term) {
    int amount = term.low, next = term.high;
    for (int place = term.place; place < DIGITS && (amount | next) != 0; ++place) {
        if (amount != 0) {
            int digit = add_ledger(place, copy, account, amount);
            next += add_to_digit(digit, amount);
            if (digit == 0) term.marks = HAS_ZERO;
        }
        amount = next;
        next = 0;
    }
    if (term.marks != 0) mark_ledger(MARKS, copy, account, term.marks);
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
#elif KIND == REAL_SUM
    add_real(copy, account, term_of(load_update(outer, k, inner)));
#else
    lower_ledger(0, copy, account, extreme_key(load_update(outer, k, inner)));
#endif
}
