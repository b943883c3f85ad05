// Shares out ROWS rows among invocations. A team of SPLIT invocations owns a row, so a group has ROW_THREADS rows.
// Neighbouring invocations should read neighbouring memory. So they take neighbouring rows if ROWS_ADJACENT, and else
// neighbouring parts of one row. The including shader defines combine() for across.glsl.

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

// Returns this invocation's row. That may be past the last, and the invocation must then still reach the barriers.
int own_row() {
    return group_index() * ROW_THREADS
         + (ROWS_ADJACENT ? remainder(thread_index(), ROW_THREADS) : quotient(thread_index(), SPLIT));
}
