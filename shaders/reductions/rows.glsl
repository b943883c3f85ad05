// A group shares out ROW_THREADS of the ROWS rows, with SPLIT invocations along each. Whichever way runs along memory
// is the fast one: the rows if ROWS_ADJACENT, else the columns. The kernel defines combine().

#ifndef PARTIAL
#define PARTIAL SCALAR
#endif

const int ROW_THREADS = THREADS / SPLIT;
const int TEAM = SPLIT, TEAM_STRIDE = ROWS_ADJACENT ? ROW_THREADS : 1;

BEGIN_SHARED
SHARED PARTIAL partial[TEAM > 1 ? THREADS : 1];
END_SHARED

#include "across.glsl"

int own_part() { return ROWS_ADJACENT ? quotient(thread_index(), ROW_THREADS) : remainder(thread_index(), SPLIT); }

// May be past the last row: such an invocation must still reach the barriers.
int own_row() {
    return group_index() * ROW_THREADS
         + (ROWS_ADJACENT ? remainder(thread_index(), ROW_THREADS) : quotient(thread_index(), SPLIT));
}
