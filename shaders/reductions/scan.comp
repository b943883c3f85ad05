#version 310 es
// Computes the running sums along each row of (ROWS, LENGTH). A team of SPLIT invocations owns one of the PIECES of a
// row, and takes it in STEPS steps. In each, an invocation loads ITEMS vectors, at most four, that lie SPLIT vectors
// apart.
// A row of several pieces takes a first dispatch that stores only their TOTALS. In the last dispatch a piece starts
// from the sum of those before it. STARTS says whether it adds up their totals itself, or finds them summed already.
#include "kernel.glsl"

#define FROM_ZERO 0
#define FROM_TOTALS 1
#define FROM_SUMS_OF_TOTALS 2

VECTOR load_src(int row, int quad);
#if STARTS == FROM_ZERO
SCALAR load_start(int row, int piece) { return SCALAR(0); }
#else
SCALAR load_start(int row, int piece);
#endif
#if TOTALS
void store_total(int row, int piece, SCALAR value);
#else
void store_dst(int row, int quad, VECTOR value);
#endif

#define QUADS (CEIL_DIV(LENGTH, 4))

#if SPLIT > 1
BEGIN_SHARED
SHARED VECTOR sums[2 * THREADS];  // two halves, which take turns
END_SHARED
#endif

// Returns the sum of `own` over the team's earlier members, lane by lane. `all_parts` gets the sum over all members.
VECTOR earlier_in_team(VECTOR own, int part, out VECTOR all_parts) {
#if SPLIT > 1
    int here = thread_index();
    sync_shared();
    ours(sums)[here] = own;
    sync_shared();
    for (int reach = 1; reach < SPLIT; reach *= 4) {
        for (int k = 1; k < 4; ++k) {
            if (k * reach < SPLIT) own += only_if(k * reach <= part, ours(sums)[here - min(k * reach, part)]);
        }
        here ^= THREADS;
        ours(sums)[here] = own;
        sync_shared();
    }
    all_parts = ours(sums)[here - part + SPLIT - 1];
    return only_if(part > 0, ours(sums)[here - min(part, 1)]);
#else
    all_parts = own;
    return VECTOR(0);
#endif
}

SCALAR total(VECTOR v) { return v.x + v.y + v.z + v.w; }

// Adds a and b, to give the sum up to the element `last`. Only sums that are results are checked for overflow, as the
// others may wrap and come back.
float add(float a, float b, int last) { return a + b; }
int add(int a, int b, int last) { return CHECKED && last < LENGTH - int(EXCLUSIVE) ? checked_add(a, b) : a + b; }

// If EXCLUSIVE, w is the next vector's first result, and is only worked out to be checked.
VECTOR running(SCALAR start, VECTOR v, int first) {
    SCALAR x = add(start, v.x, first), y = add(x, v.y, first + 1), z = add(y, v.z, first + 2), w = add(z, v.w, first + 3);
    return EXCLUSIVE ? VECTOR(start, x, y, z) : VECTOR(x, y, z, w);
}

void main() {
    int i = group_index() * THREADS + thread_index(), team = quotient(i, SPLIT), part = remainder(i, SPLIT);
    bool is_real = team < ROWS * PIECES;
    if (SPLIT == 1 && !is_real) return;
    int row = remainder(team, ROWS), piece = min(quotient(team, ROWS), PIECES - 1);

    VECTOR totals = VECTOR(0);
#if STARTS == FROM_TOTALS
    for (int other = part; other < piece; other += 4 * SPLIT) {
        ivec4 others = other + SPLIT * ivec4(0, 1, 2, 3), safe = min(others, piece);
        VECTOR found = VECTOR(load_start(row, safe.x), load_start(row, safe.y), load_start(row, safe.z), load_start(row, safe.w));
        totals += mix(VECTOR(0), found, lessThan(others, ivec4(piece)));
    }
    earlier_in_team(VECTOR(totals), part, totals);
    SCALAR sum = total(totals);
#else
    SCALAR sum = load_start(row, piece);
#endif

    for (int done = 0; done < rolled(STEPS); ++done) {
        int first = (piece * STEPS + done) * ITEMS * SPLIT + part;
        VECTOR values[ITEMS];
        VECTOR own = VECTOR(0);
        for (int k = 0; k < ITEMS; ++k) {
            int quad = first + k * SPLIT;
            values[k] = only_if(quad < QUADS, load_src(row, min(quad, QUADS - 1)));
            own[k] = total(values[k]);
        }
#if TOTALS
        totals += own;
#else
        VECTOR earlier = earlier_in_team(own, part, totals);
        for (int k = 0; k < ITEMS; ++k) {
            int quad = first + k * SPLIT;
            if (is_real && quad < QUADS) store_dst(row, quad, running(sum + earlier[k], values[k], 4 * quad));
            sum += totals[k];
        }
#endif
    }
#if TOTALS
    earlier_in_team(VECTOR(totals), part, totals);
    if (is_real && part == 0) store_total(row, piece, total(totals));
#endif
}
