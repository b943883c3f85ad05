// The *ledger*, through which deposit.comp and settle.comp scatter updates into a target (OUTER, EXTENT, INNER).
// It has an *account* of WORDS integers for each element of the target. Updates change an account only by atomic
// operations whose order cannot matter, so every run gives the same result. The updates are spread over COPIES copies
// of the ledger, so that they wait less for each other. KIND says what an account holds (order.glsl explains keys):
#define LAST 0      // the complement of the last update's number, or 0
#define LEAST 1     // the lowest key
#define GREATEST 2  // the lowest complement of a key
#define WHOLE_SUM 3
#define REAL_SUM 4  // the exact sum, in DIGITS words, and then a word of MARKS
#include "order.glsl"

// Every finite float is a whole number of units of 2^-149. A REAL_SUM counts those units in base 2^32, lowest digit
// first. Each digit has a sign of its own, so a sum near zero has no long carries. The marks record what digits cannot.
const int DIGITS = WORDS - 1, MARKS = WORDS - 1;
const int HAS_INFINITY = 1, HAS_MINUS_INFINITY = 2, HAS_NAN = 3;
const int HAS_ZERO = 4;  // a term was +0, or terms cancelled: the sum is not -0

// A Term is a float as two digits, of which the lower belongs at `place`.
struct Term {
    int place, low, high, marks;
};

Term term_of(float x) {
    int bits = floatBitsToInt(x), magnitude = bits & LAST_KEY;
    if (magnitude > INFINITE_BITS) return Term(0, 0, 0, HAS_NAN);
    if (magnitude == INFINITE_BITS) return Term(0, 0, 0, bits < 0 ? HAS_MINUS_INFINITY : HAS_INFINITY);
    int shift = max((magnitude >> 23) - 1, 0), significand = magnitude - (shift << 23);
    significand = bits < 0 ? -significand : significand;
    int low = significand << (shift & 31), high = (significand >> 1) >> (31 - (shift & 31));
    return Term(shift >> 5, low, high + int(low < 0), bits == 0 ? HAS_ZERO : 0);
}

// Adds `amount` to `digit`, and returns the carry: -1, 0 or 1.
int add_to_digit(inout int digit, int amount) {
    int before = digit;
    digit = int(uint(before) + uint(amount));
    return ((before ^ digit) & (amount ^ digit)) < 0 ? sign(amount) : 0;
}

// Returns a key that is lower for a value that wins. NaN beats every number.
int extreme_key(int x) { return KIND == GREATEST ? ~x : x; }
int extreme_key(float x) { return key_of(x) == LAST_KEY ? ~LAST_KEY : extreme_key(key_of(x)); }
