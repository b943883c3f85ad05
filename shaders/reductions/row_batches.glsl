// The walk along rows that reductions, norms and softmax share. A row has LENGTH elements, which are loaded as ITEMS
// vectors. LANES says what the four lanes of a vector are:
//   ACROSS  the same element of four rows, which then count as one of the ROWS
//   ALONG   four elements of a row that lie together
//   APART   four elements of a row that are SPLIT apart, and are loaded one by one
// In the first two cases, the ports take an axis of EXTENT elements in fours, and PLANE positions follow it.
//
// A row is cut into PIECES, each with a team of SPLIT invocations (see rows.glsl), and a member takes every SPLIT-th
// vector. It *holds* them in BATCHES of AT_ONCE, loaded without branches, so it waits for memory once for each batch.
// Where there is only one batch, a shader's later passes find it still held.
// With several pieces, a shader runs twice. First it MEASURES each piece and leaves *notes* on it, such as its sum.
// Then it FINISHES from the notes of all pieces. With one piece, a single dispatch does both.
// A shader that KEEPS_ROWS stores a result for each element, and any other stores one for each row.
#define ACROSS 0
#define ALONG 1
#define APART 2

#if LANES == ACROSS
#define PARTIAL VECTOR
#endif
#include "rows.glsl"

const int USUAL_STEPS = CEIL_DIV(USUAL_ITEMS, PIECES * SPLIT);
const int AT_ONCE = CEIL_DIV(USUAL_STEPS, CEIL_DIV(USUAL_STEPS, MAX_HELD));
#define BATCHES CEIL_DIV(ITEMS, PIECES * SPLIT * AT_ONCE)
#define QUADS CEIL_DIV(EXTENT, 4)

VECTOR held[AT_ONCE];
int row, piece;  // clamped, so that they always exist
bool has_work;  // if false, the invocation only joins in the barriers

void find_row() {
    has_work = own_row() < ROWS * PIECES;
    row = PIECES == 1 ? min(own_row(), ROWS - 1) : remainder(own_row(), ROWS);
    piece = PIECES == 1 ? 0 : min(quotient(own_row(), ROWS), PIECES - 1);
}

SCALAR combine(SCALAR a, SCALAR b, int operation);

VECTOR combine(VECTOR a, VECTOR b, int op) {
    return VECTOR(combine(a.x, b.x, op), combine(a.y, b.y, op), combine(a.z, b.z, op), combine(a.w, b.w, op));
}

// Combines the team's values. Each lane gets the result for its own row.
VECTOR across_piece(VECTOR value, int op) {
#if LANES == ACROSS
    return across_team(value, op);
#else
    return VECTOR(across_team(combine(combine(value.x, value.y, op), combine(value.z, value.w, op), op), op));
#endif
}

// As across_piece(), for a value whose lanes need no combining with each other, such as a note.
VECTOR across_notes(VECTOR value, int operation) { return VECTOR(across_team(PARTIAL(value), operation)); }

// A step is SPLIT vectors, one for each invocation.
int step_of(int batch, int k) { return (piece * BATCHES + batch) * AT_ONCE + k; }
int item_of(int step) { return step * SPLIT + own_part(); }

// Whether the k-th step of every batch is known, while compiling, to lie within the row.
bool is_full(int k) {
    int reach = ((PIECES * BATCHES - 1) * AT_ONCE + k + 1) * SPLIT;
    return IS_FIXED && reach <= (LANES == APART ? LENGTH / 4 : ITEMS);
}

// Returns the index of each lane's element, in a row of one axis.
ivec4 columns_of(int step) {
    const ivec4 LANE = ivec4(0, 1, 2, 3);
    if (LANES == APART) return (4 * step + LANE) * SPLIT + own_part();
    return LANES == ALONG ? 4 * item_of(step) + LANE : ivec4(item_of(step));
}

// Returns the ports' coordinates for a vector of this invocation's row.
ivec4 place_of(int item) {
    int i = LANES == ACROSS ? row : item, slice = quotient(i, PLANE), position = remainder(i, PLANE);
    if (LANES == ALONG) return ivec4(row, slice, position, 0);
    return ivec4(quotient(slice, QUADS), remainder(slice, QUADS), position, item);
}

#if MEASURES || KEEPS_ROWS
#if LANES == APART
SCALAR load_src(int row, int column);

VECTOR load_first() { return VECTOR(load_src(row, 0)); }

bvec4 in_row(int batch, int k) { return is_full(k) ? bvec4(true) : lessThan(columns_of(step_of(batch, k)), ivec4(LENGTH)); }

VECTOR load_step(int batch, int k) {
    ivec4 at = columns_of(step_of(batch, k));
    if (!is_full(k)) at = min(at, LENGTH - 1);
    return VECTOR(load_src(row, at.x), load_src(row, at.y), load_src(row, at.z), load_src(row, at.w));
}
#else
VECTOR load_src(int outer, int quad, int position, int column);

VECTOR load_item(int item) {
    ivec4 at = place_of(item);
    return load_src(at.x, at.y, at.z, at.w);
}

VECTOR load_first() { return LANES == ACROSS ? load_item(0) : load_item(0).xxxx; }

bvec4 in_row(int batch, int k) {
    int item = item_of(step_of(batch, k));
    if (LANES == ACROSS || (IS_FIXED && EXTENT % 4 == 0)) return bvec4(is_full(k) || item < ITEMS);
    return lessThan(4 * quotient(item, PLANE) + ivec4(0, 1, 2, 3), ivec4(EXTENT));
}

VECTOR load_step(int batch, int k) {
    int item = item_of(step_of(batch, k));
    return load_item(is_full(k) ? item : min(item, ITEMS - 1));
}
#endif

void hold(int batch) {
    for (int k = 0; k < AT_ONCE; ++k) held[k] = load_step(batch, k);
}
#endif

void store_dst(int row, int column, SCALAR value);
void store_dst(int outer, int quad, int position, int column, VECTOR value);

#if FINISHES && KEEPS_ROWS
// Stores the results for the k-th held vector.
void store_step(int batch, int k, VECTOR value) {
#if LANES == APART
    ivec4 at = columns_of(step_of(batch, k));
    for (int lane = 0; lane < 4; ++lane) {
        if (in_row(batch, k)[lane]) store_dst(row, at[lane], value[lane]);
    }
#else
    ivec4 at = place_of(item_of(step_of(batch, k)));
    if (in_row(batch, k).x) store_dst(at.x, at.y, at.z, at.w, value);
#endif
}
#elif FINISHES
// Stores the row's one result.
void store_result(VECTOR value) {
    if (own_part() > 0 || own_row() >= ROWS) return;
#if LANES == ACROSS
    ivec4 at = place_of(0);
    store_dst(at.x, at.y, at.z, 0, value);
#else
    store_dst(row, 0, value.x);
#endif
}
#endif

#if !FINISHES
void store_note(int row, int note, int piece, int quad, VECTOR value);

void leave_note(int note, VECTOR value) {
    if (has_work && own_part() == 0) store_note(row, note, piece, 0, value);
}
#elif !MEASURES
VECTOR load_note(int row, int note, int piece, int quad);

// An invocation reads the notes of every SPLIT-th piece, in TURNS. Past the last piece it gets `otherwise`.
const int TURNS = CEIL_DIV(PIECES, SPLIT);

VECTOR read_note(int note, int turn, VECTOR otherwise) {
    return mix(otherwise, load_note(row, note, min(item_of(turn), PIECES - 1), 0), bvec4(item_of(turn) < PIECES));
}
#endif
