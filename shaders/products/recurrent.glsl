// What the two recurrent shaders share: the step of a plain, GRU or LSTM layer with HIDDEN units and 1, 3 or 4 GATES.
// The layer runs over LENGTH times, in DIRECTIONS directions. An earlier matrix product has left the inputs' share of
// every gate in src (time, sequence, direction x gate x unit). These shaders add the share of the state.
// The lanes of a vector are the gates of one unit: (update, reset, candidate) for a GRU, and (input, output, forget,
// candidate) for an LSTM.

float load_src(int time, int n, int column);
vec4 load_weights(int direction, int gate, int slice, int unit);  // for four units of the state
void store_state(int part, int time, int n, int direction, int unit, float value);  // part 1 is an LSTM's cell

// The first dispatch starts from the initial state. The later ones share another shader, and go on from what is stored.
#if IS_FIRST
int dispatches_before() { return 0; }
#else
uniform int this_round;
int dispatches_before() { return 1 + this_round; }
#endif

const int SLICES = CEIL_DIV(HIDDEN, 4);
const bool GRU = GATES == 3, LSTM = GATES == 4;

float gate(float x0) { return GATE; }
float candidate(float x0) { return CANDIDATE; }
float next_cell(float x0) { return CELL; }
float squash(float x0) { return SQUASH; }

// REVERSED has a bit for each direction.
int time_of(int direction, int step) { return ((REVERSED >> direction) & 1) == 1 ? backwards(step, LENGTH) : step; }

vec4 inputs_share(int time, int n, int direction, int unit) {
    int first = direction * GATES * HIDDEN + unit;
    vec4 share = vec4(load_src(time, n, first), 0.0, 0.0, 0.0);
    if (GATES > 1) share.yz = vec2(load_src(time, n, first + HIDDEN), load_src(time, n, first + 2 * HIDDEN));
    if (LSTM) share.w = load_src(time, n, first + 3 * HIDDEN);
    return share;
}

// Returns a unit's weights for one slice of the state, with a column for each gate. They are zero past the last slice;
// a caller that `stays_within` is spared that test.
mat4 weights_of(int direction, int slice, int unit, bool stays_within) {
    bool real = stays_within || slice < SLICES;
    mat4 weights = mat4(0.0);
    for (int g = 0; g < GATES; ++g) weights[g] = only_if(real, load_weights(direction, g, real ? slice : 0, unit));
    return weights;
}

// Returns the unit's own parameters, which follow its weights: an LSTM's peepholes, or a GRU's recurrent bias.
vec4 own_of(int direction, int unit) {
    vec4 own = vec4(0.0);
    for (int g = 0; g < min(GATES, 3); ++g) own[g] = load_weights(direction, g, SLICES, unit).x;
    return own;
}

void add_products(inout vec4 sum, mat4 weights, vec4 state) {
    for (int k = 0; k < 4; ++k) {
        for (int g = 0; g < GATES; ++g) sum[g] += weights[g][k] * state[k];
    }
}

// Returns one slice's products on a GPU that has registers for only one vector of weights. Each gate's sum is shifted
// in at x, the last gate first, as a rolled loop cannot index a vector cheaply.
vec4 products_in_turn(int direction, int slice, int unit, vec4 state) {
    vec4 sums = vec4(0.0);
    for (int g = GATES - 1; g >= rolled(GATES) - GATES; --g) {
        sums = vec4(dot(load_weights(direction, g, min(slice, SLICES - 1), unit), state), sums.xyz);
    }
    return only_if(slice < SLICES, sums);
}

// Takes one unit's step, from the inputs' share `x` and the state's share `sum` of its gates.
void advance(inout float state, inout float cell, vec4 x, vec4 sum, vec4 own) {
    vec4 total = x + sum;
    if (LSTM) {
        float admit = gate(total.x + own.x * cell), keep = COUPLED ? 1.0 - admit : gate(total.z + own.z * cell);
        cell = next_cell(keep * cell + admit * candidate(total.w));
        state = gate(total.y + own.y * cell) * squash(cell);
    } else if (GRU) {
        float update = gate(total.x), reset = RESET_FIRST ? 1.0 : gate(total.y);
        state = (1.0 - update) * candidate(x.z + reset * (sum.z + own.z)) + update * state;
    } else {
        state = candidate(total.x);
    }
}
