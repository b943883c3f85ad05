#version 310 es
// Takes one step of a wide recurrent layer (see recurrent.glsl), spread over many groups.
// An invocation works on one unit of ROWS sequences, which share each load of its weights. A group owns UNITS units of
// TEAMS x ROWS sequences, and SPLIT invocations share each sum.
//
// A GRU with RESET_FIRST takes two dispatches for a step, as each candidate needs the reset gates of all units. The
// first leaves three more parts of the state for the second: 1 is the state times the reset gate, 2 the update gate,
// and 3 the state times the update gate.
#include "kernel.glsl"
#include "recurrent.glsl"

vec4 load_state(int part, int time, int n, int direction, int slice);  // in the first dispatch, the initial state

const int OWNERS = UNITS * TEAMS, SPLIT = THREADS / OWNERS;
const int NEAR = clamp(SUBGROUP / OWNERS, 1, SPLIT);  // the shares in one subgroup, which add up by shuffles
const int SLABS = CEIL_DIV(HIDDEN, UNITS);
const bool EXACT = BATCHES * AT_ONCE * SPLIT == SLICES;

BEGIN_SHARED
SHARED vec4 partial[SPLIT > 1 ? THREADS / NEAR * ROWS : 1];
END_SHARED

int direction, unit, time;
int source_time;  // of the state that this dispatch reads
bool is_second;

// What the step of one unit of one sequence needs beside its sum.
struct Given {
    vec4 x, own;
    float state, other;  // an LSTM's cell, or the update gate from a first dispatch
};

float state_of(int part, int n) {
    return lane_of(load_state(part, source_time, n, direction, quotient(unit, 4)), unit & 3);
}

Given given_to(int n) {
    float other = LSTM ? state_of(1, n) : RESET_FIRST ? state_of(is_second ? 2 : 0, n) : 0.0;
    return Given(inputs_share(time, n, direction, unit), own_of(direction, unit), state_of(is_second ? 3 : 0, n), other);
}

void finish(int n, Given given, vec4 sum) {
    if (!RESET_FIRST) {
        advance(given.state, given.other, given.x, sum, given.own);
        if (LSTM) store_state(1, time, n, direction, unit, given.other);
    } else if (is_second) {
        given.state += (1.0 - given.other) * candidate(given.x.z + (sum.z + given.own.z));
    } else {
        float update = gate(given.x.x + sum.x);
        store_state(1, time, n, direction, unit, gate(given.x.y + sum.y) * given.state);
        store_state(2, time, n, direction, unit, update);
        given.state *= update;
    }
    store_state(RESET_FIRST && !is_second ? 3 : 0, time, n, direction, unit, given.state);
}

void main() {
    int t = thread_index(), owner = remainder(t, OWNERS), team = quotient(owner, UNITS), share = quotient(t, OWNERS);
    int wanted = remainder(group_index(), SLABS) * UNITS + remainder(t, UNITS), block = quotient(group_index(), SLABS);
    int first_row = (quotient(block, DIRECTIONS) * TEAMS + team) * ROWS;
    int step = quotient(dispatches_before(), RESET_FIRST ? 2 : 1);
    direction = remainder(block, DIRECTIONS);
    unit = min(wanted, HIDDEN - 1);
    is_second = RESET_FIRST && remainder(dispatches_before(), 2) == 1;
    time = time_of(direction, step);
    source_time = is_second ? time : time_of(direction, max(step - 1, 0));

    // A SPLIT above 1 is at least ROWS, and then each row is finished by an invocation of its own. Where registers
    // allow, that invocation loads what it will need before it works out the sums.
    Given given;
    int own_row = min(first_row + remainder(share, ROWS), BATCH - 1);
    if (SPLIT > 1 && FRUGAL == 0) given = given_to(own_row);

    vec4 sums[ROWS];
    for (int row = 0; row < ROWS; ++row) sums[row] = vec4(0.0);
    for (int batch = 0; batch < rolled(BATCHES); ++batch) {
        for (int i = 0; i < AT_ONCE; ++i) {  // unrolled and without branches, so that its loads are in flight together
            int slice = (batch * AT_ONCE + i) * SPLIT + share;
            bool real = EXACT || slice < SLICES;
            mat4 weights = weights_of(direction, slice, unit, EXACT);
            for (int row = 0; row < ROWS; ++row) {
                int n = min(first_row + row, BATCH - 1);
                vec4 state = only_if(real, load_state(int(is_second), source_time, n, direction, real ? slice : 0));
                if (MAX_LOADS == 1) sums[row] += products_in_turn(direction, slice, unit, state);
                else add_products(sums[row], weights, state);
            }
        }
    }

    if (SPLIT > 1) {
        for (int row = 0; row < ROWS; ++row) {
#if SUBGROUP > 1
            for (int apart = OWNERS; apart < NEAR * OWNERS; apart *= 2) sums[row] += subgroupShuffleXor(sums[row], uint(apart));
#endif
            if (remainder(share, NEAR) == 0) ours(partial)[(quotient(share, NEAR) * ROWS + row) * OWNERS + owner] = sums[row];
        }
        sync_shared();
        if (FRUGAL == 1) given = given_to(own_row);
        if (share >= ROWS || wanted >= HIDDEN || first_row + share >= BATCH) return;
        vec4 sum = vec4(0.0);
        for (int other = 0; other < rolled(SPLIT / NEAR); ++other) sum += ours(partial)[counter(other) * ROWS * OWNERS + t];
        finish(own_row, given, sum);
    } else if (wanted < HIDDEN) {
        for (int n = first_row; n < min(first_row + ROWS, BATCH); ++n) {  // the sums queue up for one copy of the code
            finish(n, given_to(n), sums[0]);
            for (int later = 1; later < ROWS; ++later) sums[later - 1] = sums[later];
        }
    }
}
