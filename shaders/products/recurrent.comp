#version 310 es
// Takes up to STEPS steps of a narrow recurrent layer (see recurrent.glsl) in one dispatch.
// A group owns one sequence in one direction, and keeps its hidden state in shared memory. SPLIT invocations share each
// unit's sum. Each keeps the weights of HELD slices in registers, and loads the rest at every step in BATCHES of
// AT_ONCE.
#include "kernel.glsl"
#include "recurrent.glsl"

float load_state(int part, int time, int n, int direction, int unit);  // in the first dispatch, the initial state

const int UNITS = THREADS / SPLIT;
const int TERMS = HELD + BATCHES * AT_ONCE;  // slices of one invocation
const int PADDED = 4 * TERMS * SPLIT;

BEGIN_SHARED
SHARED float hidden[RESET_FIRST ? 2 * PADDED : PADDED];  // if RESET_FIRST, followed by itself times the reset gate
SHARED vec4 partial[SPLIT > 1 ? THREADS : 1];
END_SHARED

int direction, unit, first_term;
mat4 held[HELD > 0 ? HELD : 1];

mat4 weights(int term) { return weights_of(direction, first_term + term, unit, TERMS * SPLIT == SLICES); }

vec4 four_from(int k) { return vec4(ours(hidden)[k], ours(hidden)[k + 1], ours(hidden)[k + 2], ours(hidden)[k + 3]); }

// Multiplies the unit's weights for these `gates` by the state that starts at hidden[first]. Only the first UNITS
// invocations get the whole sum.
vec4 product(int first, bvec4 gates) {
    int t = thread_index(), mine = first + 4 * first_term;
    vec4 sum = vec4(0.0);
#define STEP(term) add_products(sum, held[term], four_from(mine + 4 * term));
    HELD_STEPS
#undef STEP
    // Even one batch stays a loop where FRUGAL, or its loads would move into the branch that uses their sums.
    for (int batch = 0; batch < (FRUGAL == 1 ? unknown(BATCHES) : BATCHES); ++batch) {
        for (int i = 0; i < AT_ONCE; ++i) {  // unrolled and without branches, so that its loads are in flight together
            int term = HELD + batch * AT_ONCE + i;
            vec4 state = four_from(mine + 4 * term);
            if (MAX_LOADS == 1) sum += products_in_turn(direction, first_term + term, unit, state);
            else add_products(sum, weights(term), state);
        }
    }
    sum = mix(vec4(0.0), sum, gates);  // so that the compiler drops the other gates' loads
    if (SPLIT > 1) ours(partial)[t] = sum;
    sync_shared();
    if (t < UNITS) {
        for (int other = 1; other < rolled(SPLIT); ++other) sum += ours(partial)[other * UNITS + t];
    }
    return sum;
}

void main() {
    int t = thread_index(), n = quotient(group_index(), DIRECTIONS);
    direction = remainder(group_index(), DIRECTIONS);
    unit = min(remainder(t, UNITS), HIDDEN - 1);
    first_term = quotient(t, UNITS) * TERMS;
#define STEP(term) held[term] = weights(term);
    HELD_STEPS

    int first_step = dispatches_before() * STEPS, end = min(first_step + STEPS, LENGTH);
    int before = time_of(direction, max(first_step - 1, 0));
    vec4 own = own_of(direction, unit);
    float state = load_state(0, before, n, direction, unit), cell = LSTM ? load_state(1, before, n, direction, unit) : 0.0;
    for (int k = t; k < PADDED; k += THREADS) {
        ours(hidden)[k] = k < HIDDEN ? state : 0.0;
        if (RESET_FIRST) ours(hidden)[(RESET_FIRST ? PADDED : 0) + k] = 0.0;
    }

    // Where registers allow, the inputs' share is loaded a step ahead.
    vec4 upcoming = inputs_share(time_of(direction, first_step), n, direction, unit);
    for (int step = first_step; step < end; ++step) {
        int time = time_of(direction, step);
        vec4 x = upcoming;
        if (FRUGAL == 1) x = inputs_share(time, n, direction, unit);
        upcoming = inputs_share(time_of(direction, min(step + 1, end - 1)), n, direction, unit);
        sync_shared();
        vec4 sum = product(0, bvec4(true, true, !RESET_FIRST, true));
        if (RESET_FIRST) {  // every unit's candidate needs the reset gates of all the units
            if (t < HIDDEN) ours(hidden)[(RESET_FIRST ? PADDED : 0) + t] = gate(x.y + sum.y) * state;
            sync_shared();
            sum.z = product(RESET_FIRST ? PADDED : 0, bvec4(false, false, true, false)).z;
        }
        if (MAX_LOADS == 1) {  // such a GPU has no registers to hold these through a product
            x = inputs_share(time, n, direction, unit);
            own = own_of(direction, unit);
        }
        if (t < HIDDEN) {
            advance(state, cell, x, sum, own);
            ours(hidden)[t] = state;
            store_state(0, time, n, direction, unit, state);
            if (LSTM) store_state(1, time, n, direction, unit, cell);
        }
    }
}
