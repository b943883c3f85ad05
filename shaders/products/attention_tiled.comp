#version 310 es
// Attention (see attention.glsl) for a GPU with many registers. A group owns QUERIES queries, and passes the keys and
// values through shared memory in chunks. A team of TEAM invocations owns four queries, one in each lane of a vector,
// and each member keeps every TEAM-th slice of them and of their sums in registers. The teams form PARTS parts, which
// have the same queries and share out a chunk's keys.
//
// In one step a team takes TEAM keys. Each member multiplies its slices with all of those keys. The members then trade
// these shares until each has the whole score of one key, which it turns into a weight and hands to the others. Member
// m takes the keys in the order k ^ m, so that all members trade the same registers.
#if SUBGROUP > 1
#extension GL_KHR_shader_subgroup_vote : require
#endif
#include "kernel.glsl"
#include "attention.glsl"

vec4 finish_score(int n, int quad, int key, vec4 products);
#if LOADS_LATE  // converting a narrow element waits for its load, so that is put off
vec4 decode_key(vec4 bits);
vec4 decode_value(vec4 bits);
#else
#define decode_key(value) (value)
#define decode_value(value) (value)
#endif

const int QUADS = QUERIES / 4, PARTS = THREADS / (QUADS * TEAM);
const int OWN_DEPTH = CEIL_DIV(DEPTH_SLICES, TEAM), OWN_SLICES = CEIL_DIV(SLICES, TEAM);
const int KEY_PITCH = OWN_DEPTH * TEAM, VALUE_PITCH = OWN_SLICES * TEAM, VALUES_AT = CHUNK * KEY_PITCH;
const float SLACK = 4.0;  // how far a score may pass `top` before the sums are scaled anew

// If a team takes only one step, fetching its code costs more than running it. So then the loops stay loops.
#define KEYS_OF_STEP (IS_BRIEF ? unknown(TEAM) : rolled(TEAM))

BEGIN_SHARED
SHARED vec4 scratch[SCRATCH];
#if SUBGROUP == 1
SHARED vec4 traded[(TEAM + 1) * THREADS];  // no slot is written again before another barrier has followed its reading
#endif
END_SHARED

const int SPREAD = 2;  // invocations between members: NVIDIA is faster if two neighbours read the same
int member() { return remainder(quotient(thread_index(), SPREAD), TEAM); }
int own_team() { return quotient(thread_index(), SPREAD * TEAM) * SPREAD + remainder(thread_index(), SPREAD); }
int own_quad() { return remainder(own_team(), QUADS); }
int own_part() { return PARTS == 1 ? 0 : quotient(own_team(), QUADS); }

// Members trade by shuffles, or else through shared memory. A member is named by the `difference` of its number, as an
// exclusive or. Once each has made an offer(), of_member() reads another's. passed() hands a share to another member:
// with shuffles it joins that member's sum at once, and otherwise in received().
#if SUBGROUP > 1
void offer(int slot, vec4 own) {}
vec4 of_member(int slot, vec4 own, int difference) { return subgroupShuffleXor(own, uint(difference * SPREAD)); }
vec4 passed(vec4 sum, vec4 share, int difference) { return sum + of_member(0, share, difference); }
vec4 received(vec4 sum) { return sum; }
#else
int other(int difference) { return thread_index() ^ (difference * SPREAD); }

void offer(int slot, vec4 own) {
    ours(traded)[slot * THREADS + thread_index()] = own;
    sync_shared();
}

vec4 of_member(int slot, vec4 own, int difference) { return ours(traded)[slot * THREADS + other(difference)]; }

vec4 passed(vec4 sum, vec4 share, int difference) {
    ours(traded)[(difference + 1) * THREADS + other(difference)] = share;
    return sum;
}

vec4 received(vec4 sum) {
    sync_shared();
    for (int k = 1; k < rolled(TEAM); ++k) sum += ours(traded)[(k + 1) * THREADS + thread_index()];
    return sum;
}
#endif

// Steps a loop that combines the whole team. It doubles with shuffles, which bring all that the other has so far.
int next_member(int k) { return SUBGROUP > 1 ? 2 * k : k + 1; }

vec4 highest_of_team(vec4 own) {
    offer(0, own);
    vec4 highest = own;
    for (int k = 1; k < rolled(TEAM); k = next_member(k)) highest = max(highest, of_member(0, highest, k));
    return highest;
}

Work work;
mat4 queries[OWN_DEPTH];  // a column has one element of each query
vec4 sums[4 * OWN_SLICES], top, total;  // `total` counts only the member's own weights

// Returns the (key, slice) of a chunk that this invocation fetches with its load number `load`. Where `pitch` divides
// THREADS, the loads lie a constant apart, which saves arithmetic.
ivec2 share(int load, int pitch) {
    int t = thread_index(), i = THREADS % pitch == 0 ? t : load * THREADS + t;
    return ivec2(quotient(i, pitch) + (THREADS % pitch == 0 ? load * (THREADS / pitch) : 0), remainder(i, pitch));
}

const int KEY_LOADS = CEIL_DIV(CHUNK * KEY_PITCH, THREADS), VALUE_LOADS = CEIL_DIV(CHUNK * VALUE_PITCH, THREADS);
vec4 next_keys[KEY_LOADS], next_values[VALUE_LOADS];  // on their way from memory, while the chunk before them is used

void fetch(int first) {
    for (int load = 0; load < KEY_LOADS; ++load) {
        ivec2 at = share(load, KEY_PITCH);
        next_keys[load] = load_key(work.n, min(first + at.x, KEYS - 1), min(at.y, DEPTH_SLICES - 1));
    }
    for (int load = 0; load < VALUE_LOADS; ++load) {
        ivec2 at = share(load, VALUE_PITCH);
        next_values[load] = load_value(work.n, min(first + at.x, KEYS - 1), min(at.y, SLICES - 1));
    }
}

void publish_share(int start, int count, int load, vec4 value) {
    int i = load * THREADS + thread_index();
    if ((load + 1) * THREADS <= count || i < count) ours(scratch)[start + i] = value;
}

void publish(int first) {
    for (int load = 0; load < KEY_LOADS; ++load) {
        bool is_real = KEY_PITCH == DEPTH_SLICES || share(load, KEY_PITCH).y < DEPTH_SLICES;
        publish_share(0, CHUNK * KEY_PITCH, load, only_if(is_real, decode_key(next_keys[load])));
    }
    for (int load = 0; load < VALUE_LOADS; ++load) {
        bool is_real = first + share(load, VALUE_PITCH).x < work.end_key;
        publish_share(VALUES_AT, CHUNK * VALUE_PITCH, load, only_if(is_real, decode_value(next_values[load])));
    }
}

void hold_queries() {
    for (int s = 0; s < OWN_DEPTH; ++s) {
        int slice = s * TEAM + member();
        bool is_real = (s + 1) * TEAM <= DEPTH_SLICES || slice < DEPTH_SLICES;
        mat4 rows;
        for (int q = 0; q < 4; ++q) {
            rows[q] = only_if(is_real, load_query(work.n, real_row(work, 4 * own_quad() + q), is_real ? slice : 0));
        }
        queries[s] = transpose(rows);
    }
}

// Returns where this member's slices start in `scratch`, for the k-th key that it takes from `place` on. A pitch that
// is a power of two allows a cheaper form.
int first_slice(int place, int k, int pitch) {
    int own = (place + member()) * pitch + member();
    return (pitch & (pitch - 1)) == 0 ? own ^ (k * pitch) : (place + (k ^ member())) * pitch + member();
}

// Returns the four queries' products with this member's own key, among the TEAM keys from `place` on in the chunk.
vec4 own_products(int place) {
    vec4 sum = vec4(0.0);
    for (int k = 0; k < KEYS_OF_STEP; ++k) {
        int start = first_slice(place, k, KEY_PITCH);
        vec4 share = vec4(0.0);
        for (int s = 0; s < OWN_DEPTH; ++s) {
            vec4 key = ours(scratch)[start + s * TEAM];
            for (int lane = 0; lane < 4; ++lane) share += queries[s][lane] * key[lane];
        }
        sum = k == 0 ? share : passed(sum, share, k);
    }
    return received(sum);
}

void raise_top(vec4 highest) {
    vec4 earlier_top = top;
    top = max(top, highest);
    vec4 fading = relative(earlier_top, top);
    total *= fading;
    for (int i = 0; i < 4 * OWN_SLICES; ++i) sums[i] *= fading[i / OWN_SLICES];
}

void take_step(int first, int place) {
    int key = first + place + member();
    int quad = min(quotient(work.first_row, 4) + own_quad(), CEIL_DIV(ROWS, 4) - 1);
    vec4 scores = finish_score(work.n, quad, min(key, KEYS - 1), own_products(place));
    scores = mix(vec4(-INFINITY), scores, bvec4(key < work.end_key));

#if SUBGROUP > 1
    // Behind an `if`, NVIDIA's compiler would issue this rare work in every step.
    int raises = subgroupAny(any(greaterThan(scores - top, vec4(SLACK)))) ? unknown(1) : 0;
    for (int i = 0; i < raises; ++i) raise_top(highest_of_team(scores));
#else
    vec4 highest = highest_of_team(scores);
    if (any(greaterThan(highest - top, vec4(SLACK)))) raise_top(highest);
#endif
    vec4 own_weights = relative(scores, top);
    total += own_weights;

    offer(1, own_weights);
    for (int k = 0; k < KEYS_OF_STEP; ++k) {
        vec4 weights = k == 0 ? own_weights : of_member(1, own_weights, k);
        int start = VALUES_AT + first_slice(place, k, VALUE_PITCH);
        for (int s = 0; s < OWN_SLICES; ++s) {
            vec4 value = ours(scratch)[start + s * TEAM];
            for (int q = 0; q < 4; ++q) sums[q * OWN_SLICES + s] += weights[q] * value;
        }
    }
}

// At the end the parts meet in `scratch`: first each team's maxima and totals, and then the sums of ROWS_AT_ONCE of its rows.
const int TEAMS = QUADS * PARTS, TOTALS_AT = TEAMS, SUM_PITCH = VALUE_PITCH | 1;
int sum_place(int row, int team, int slice) { return 2 * TEAMS + (row * TEAMS + team) * SUM_PITCH + slice; }

void agree_on_top() {
    offer(0, total);
    for (int k = 1; k < rolled(TEAM); k = next_member(k)) total += of_member(0, total, k);
    if (member() == 0) ours(scratch)[own_team()] = top;
    if (PARTS > 1) {
        sync_shared();
        vec4 highest = top;
        for (int part = 0; part < rolled(PARTS); ++part) highest = max(highest, ours(scratch)[part * QUADS + own_quad()]);
        raise_top(highest);
        sync_shared();
        if (member() == 0) ours(scratch)[own_team()] = top;
    }
    if (member() == 0) ours(scratch)[TOTALS_AT + own_team()] = total;
}

void store_rows(int first_lane) {
    for (int i = 0; i < ROWS_AT_ONCE * OWN_SLICES; ++i) {
        ours(scratch)[sum_place(i / OWN_SLICES, own_team(), i % OWN_SLICES * TEAM + member())] = sums[i];
    }
    for (int i = ROWS_AT_ONCE * OWN_SLICES; i < 4 * OWN_SLICES; ++i) sums[i - ROWS_AT_ONCE * OWN_SLICES] = sums[i];
    sync_shared();
    for (int i = thread_index(); i < ROWS_AT_ONCE * QUADS * SLICES; i += THREADS) {
        int slice = remainder(i, SLICES), quad = remainder(quotient(i, SLICES), QUADS), q = quotient(i, SLICES * QUADS);
        int lane = first_lane + q, row = 4 * quad + lane;
        vec4 sum = vec4(0.0), totals = vec4(0.0);
        for (int part = 0; part < rolled(PARTS); ++part) {
            sum += ours(scratch)[sum_place(q, part * QUADS + quad, slice)];
            totals += ours(scratch)[TOTALS_AT + part * QUADS + quad];
        }
        float own_top = lane_of(ours(scratch)[quad], lane);
        if (work.first_row + row < ROWS) store_row(work, row, slice, sum, own_top, lane_of(totals, lane));
    }
}

void main() {
    work = work_of(group_index());
    fetch(work.first_key);
    hold_queries();
    vec4 sinks;
    for (int q = 0; q < 4; ++q) sinks[q] = sink_score(work, 4 * own_quad() + q);
    top = max(sinks, LOWEST);
    total = only_if(HAS_SINKS == 1 && own_part() == 0 && member() == 0, relative(sinks, top));
    for (int i = 0; i < 4 * OWN_SLICES; ++i) sums[i] = vec4(0.0);

    for (int first = work.first_key; first < work.end_key; first += CHUNK) {
        publish(first);
        sync_shared();
        if (first + CHUNK < work.end_key) fetch(first + CHUNK);
        for (int done = 0; done < min(CHUNK, work.end_key - first); done += PARTS * TEAM) {
            take_step(first, done + own_part() * TEAM);
        }
        sync_shared();
    }

    agree_on_top();
    for (int lane = 0; lane < (ROWS_AT_ONCE == 4 ? 4 : unknown(4)); lane += ROWS_AT_ONCE) {
        if (lane > 0) sync_shared();
        store_rows(lane);
    }
}
