// What the shaders share that multiply a few rows, src (ROWS, DEPTH), by a matrix. A team of TEAM neighbouring
// invocations owns one of the RESULTS, which has the type SUM. Its members read along the sum side by side, and then
// add up their parts in shared memory.
// If NORMALIZED, a result is divided by sqrt(EPSILON + the mean square of its row), taken before src's formula.
#include "kernel.glsl"

vec4 load_src(int row, int quad);
void store_dst(int row, int column, SUM value);

BEGIN_SHARED
SHARED SUM parts[THREADS];
#if NORMALIZED
SHARED float parts_of_squares[THREADS];
#endif
END_SHARED

int own_member() { return remainder(thread_index(), TEAM); }
int own_team() { return group_index() * (THREADS / TEAM) + quotient(thread_index(), TEAM); }

// Surplus teams repeat the last result, and store nothing.
int own_row() { return remainder(min(own_team(), RESULTS - 1), ROWS); }
int own_column() { return quotient(min(own_team(), RESULTS - 1), ROWS); }

#if NORMALIZED
vec4 load_unscaled(int row, int quad);

float squares = 0.0;
#endif

// Loads a quad of the team's row. A team must read each quad exactly once, as the squares are added up here.
vec4 read_source(int quad, bool exists) {
#if NORMALIZED
    vec4 unscaled = only_if(exists, load_unscaled(own_row(), quad));
    squares += dot(unscaled, unscaled);
#endif
    return load_src(own_row(), quad);
}

// The team's first `members` each add up every `members`-th of its first `count` parts.
void add_parts(int members, int count, inout SUM sum) {
    int t = thread_index();
    ours(parts)[t] = sum;
#if NORMALIZED
    ours(parts_of_squares)[t] = squares;
#endif
    sync_shared();
    if (own_member() >= members) return;
    for (int other = members; other < rolled(count); other += members) {
        sum += ours(parts)[t + other];
#if NORMALIZED
        squares += ours(parts_of_squares)[t + other];
#endif
    }
}

void store_team_sum(SUM sum) {
    const int GATHERERS = TEAM > 16 && FRUGAL == 0 ? 8 : 1;
    add_parts(GATHERERS, TEAM, sum);
    if (GATHERERS > 1) {
        sync_shared();
        add_parts(1, GATHERERS, sum);
    }
    if (own_member() != 0 || own_team() >= RESULTS) return;
#if NORMALIZED
    sum *= inversesqrt(squares / float(DEPTH) + EPSILON);
#endif
    store_dst(own_row(), own_column(), sum);
}
