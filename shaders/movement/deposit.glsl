// Updates (OUTER, COUNT, INNER) are deposited in a ledger, with atomic operations on integers whose order does not
// matter. It has an account for each element of the target (OUTER, EXTENT, INNER), in each of COPIES copies, over which
// the updates are spread so that they wait less for each other. What an account holds depends on the KIND:
#define LAST 0      // the complement of the last update's number, or 0
#define LEAST 1     // the lowest key
#define GREATEST 2  // the lowest complement of a key
#define WHOLE_SUM 3
#define REAL_SUM 4  // the four words below
#include "order.glsl"

// SCALE is minus the bits of the largest term's magnitude. The sum's unit lies GUARD_BITS below that term's last digit.
// It has WHOLE units, with a sign, and 2^32 more for each of its WRAPS, and a FRACTION of 32 bits. Most terms change one.
const int SCALE = 0, WHOLE = 1, WRAPS = 2, FRACTION = 3;
const int GUARD_BITS = 5;
const int INFINITE_BITS = 0x7f800000;

int exponent_of(int magnitude_bits) { return max(magnitude_bits >> 23, 1); }

// NaN beats every number.
int extreme_key(int x) { return KIND == GREATEST ? ~x : x; }
int extreme_key(float x) { return key_of(x) == LAST_KEY ? ~LAST_KEY : extreme_key(key_of(x)); }
