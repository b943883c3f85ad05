#version 310 es
// The recurrence of linear attention, over `steps` tokens from `first_step` on. Each of HEADS heads has a matrix as its
// state. For each token the state decays and gains key x value, and each of QUERIES queries is multiplied by it. If
// DELTA, the value is first reduced by what the state already recalls for that key.
// The state's columns are independent, so a group owns one slice of them. Each invocation keeps four rows in registers.
#include "kernel.glsl"

// A token's slices are, in order: the queries, the key and the decay, with THREADS slices each; the value, with SLICES;
// and the rate.
vec4 load_tokens(int n, int step, int head, int slice);
vec4 load_state(int n, int head, int row, int slice);
void store_dst(int n, int step, int head, int query, int slice, vec4 value);
void store_state(int n, int head, int row, int slice, vec4 value);

uniform int first_step;
uniform int steps;

const int KEY = QUERIES * THREADS, DECAY = KEY + THREADS, VALUE = DECAY + THREADS, RATE = VALUE + SLICES;

BEGIN_SHARED
SHARED vec4 partial[THREADS];
END_SHARED

vec4 group_sum(vec4 own) {
    ours(partial)[thread_index()] = own;
    sync_shared();
    vec4 sum = vec4(0.0);
    for (int t = 0; t < rolled(THREADS); ++t) sum += ours(partial)[counter(t)];
    sync_shared();
    return sum;
}

void main() {
    int t = thread_index(), slice = remainder(group_index(), SLICES), matrix = quotient(group_index(), SLICES);
    int n = quotient(matrix, HEADS), head = remainder(matrix, HEADS);
    mat4 state = mat4(0.0);  // state[i] is a row
    for (int i = 0; i < rolled(4); ++i) state = mat4(state[1], state[2], state[3], load_state(n, head, 4 * t + i, slice));

    for (int step = first_step; step < first_step + steps; ++step) {
        vec4 key = load_tokens(n, step, head, KEY + t), decay = load_tokens(n, step, head, DECAY + t);
        for (int i = 0; i < 4; ++i) state[i] *= decay[i];
#if DELTA
        vec4 recalled = group_sum(state * key);
        vec4 value = load_tokens(n, step, head, RATE) * (load_tokens(n, step, head, VALUE + slice) - recalled);
#else
        vec4 value = load_tokens(n, step, head, VALUE + slice);
#endif
        for (int i = 0; i < 4; ++i) state[i] += key[i] * value;
        for (int query = 0; query < rolled(QUERIES); ++query) {
            vec4 result = group_sum(state * load_tokens(n, step, head, query * THREADS + t));
            if (t == 0) store_dst(n, step, head, query, slice, result);
        }
    }
    for (int i = 0; i < rolled(4); ++i) {  // the rows queue up, as registers have no index
        store_state(n, head, 4 * t + i, slice, state[0]);
        state = mat4(state[1], state[2], state[3], state[0]);
    }
}
