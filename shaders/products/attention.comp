#version 310 es
// Attention (see attention.glsl) for any GPU. A group owns QUERIES queries, one in each lane of a LANES.
// It takes the keys in chunks of THREADS, and each invocation computes the scores of one key. The group then acts as
// PARTS parts, each of which weighs the values of its own keys, with one invocation for each of the SLICES of a result.
// A part keeps its own highest score and sums. At the end the parts are brought to one highest score and added up.
#include "kernel.glsl"
#include "attention.glsl"

float finish_score(int n, int row, int key, float product);

const int PARTS = THREADS / SLICES;

BEGIN_SHARED
SHARED vec4 queries[QUERIES * DEPTH_SLICES];
SHARED LANES scores[THREADS], weights[THREADS];  // at the end, each part's maximum and sum
SHARED vec4 partial[THREADS];
END_SHARED

// Loads go in batches before any is used, so that they wait for memory together.
const int AT_ONCE = FRUGAL == 1 ? 1 : 16, KEY_LOADS = min(DEPTH_SLICES, AT_ONCE), VALUE_LOADS = min(SLICES, AT_ONCE);
vec4 values[VALUE_LOADS];
Work work;

void fetch_values(int first_key, int slice) {
    for (int k = 0; k < VALUE_LOADS; ++k) values[k] = load_value(work.n, min(first_key + k, KEYS - 1), slice);
}

LANES score(int key) {
    LANES result = LANES(0.0);
    for (int first = 0; first < rolled(DEPTH_SLICES); first += KEY_LOADS) {
        vec4 parts[KEY_LOADS];
        for (int k = 0; k < KEY_LOADS; ++k) parts[k] = load_key(work.n, key, min(first + k, DEPTH_SLICES - 1));
        for (int k = 0; k < KEY_LOADS; ++k) {
            if (DEPTH_SLICES % KEY_LOADS != 0 && first + k >= DEPTH_SLICES) break;
            for (int q = 0; q < QUERIES; ++q) {
                result[q] += dot(parts[k], ours(queries)[q * DEPTH_SLICES + counter(first) + k]);
            }
        }
    }
    for (int q = 0; q < QUERIES; ++q) result[q] = finish_score(work.n, real_row(work, q), key, result[q]);
    return result;
}

void main() {
    int t = thread_index(), slice = remainder(t, SLICES), first_of_part = t - slice;
    work = work_of(group_index());
    for (int i = t; i < QUERIES * DEPTH_SLICES; i += THREADS) {
        ours(queries)[i] = load_query(work.n, real_row(work, quotient(i, DEPTH_SLICES)), remainder(i, DEPTH_SLICES));
    }
    sync_shared();

    LANES top = LANES(LOWEST), total = LANES(0.0);
#if HAS_SINKS
    LANES sinks = top;
    for (int q = 0; q < QUERIES; ++q) sinks[q] = sink_score(work, q);
    top = max(top, sinks);
    if (first_of_part == 0) total = relative(sinks, top);
#endif
    vec4 sums[QUERIES];
    for (int q = 0; q < QUERIES; ++q) sums[q] = vec4(0.0);
    for (int first = work.first_key; first < rolled(work.end_key); first += THREADS) {
        if (FRUGAL == 0) fetch_values(first + first_of_part, slice);
        LANES own = score(min(first + t, KEYS - 1));
        if (first + t >= work.end_key) own = LANES(-INFINITY);
        ours(scores)[t] = own;
        sync_shared();
        LANES earlier_top = top;
        for (int k = 0; k < rolled(SLICES); ++k) top = max(top, ours(scores)[first_of_part + k]);
        ours(weights)[t] = relative(own, top);
        LANES fading = relative(earlier_top, top);
        total *= fading;
        for (int q = 0; q < QUERIES; ++q) sums[q] *= fading[q];
        sync_shared();

#if FRUGAL  // one key at a time, so the loop can end at the last one and needs no test
        int real_keys = min(SLICES, work.end_key - first - first_of_part);
        for (int place = first_of_part; place < first_of_part + real_keys; ++place) {
            vec4 value = load_value(work.n, first + place, slice);
            LANES weight = ours(weights)[place];
            total += weight;
            for (int q = 0; q < QUERIES; ++q) sums[q] += weight[q] * value;
        }
#else
        for (int done = 0; done < SLICES; done += VALUE_LOADS) {
            if (done > 0) fetch_values(first + first_of_part + done, slice);
            for (int k = 0; k < VALUE_LOADS; ++k) {
                if (SLICES % VALUE_LOADS != 0 && done + k >= SLICES) break;
                int place = first_of_part + done + k;
                vec4 value = only_if(first + place < work.end_key, values[k]);
                LANES weight = ours(weights)[place];
                total += weight;
                for (int q = 0; q < QUERIES; ++q) sums[q] += weight[q] * value;
            }
        }
#endif
    }

    sync_shared();
    ours(scores)[t] = top;
    sync_shared();
    LANES own_top = top;
    for (int part = 0; part < rolled(PARTS); ++part) top = max(top, ours(scores)[part * SLICES]);
    LANES fading = relative(own_top, top);
    ours(weights)[t] = total * fading;
    for (int q = 0; q < QUERIES; ++q) sums[q] *= fading[q];

    for (int q = 0; q < rolled(QUERIES); ++q) {  // the sums queue up for one copy of the store
        ours(partial)[t] = sums[0];
        sync_shared();
        if (t < SLICES && work.first_row + q < ROWS) {
            vec4 sum = vec4(0.0);
            float divisor = 0.0;
            for (int part = 0; part < rolled(PARTS); ++part) {
                sum += ours(partial)[part * SLICES + t];
                divisor += ours(weights)[part * SLICES][q];
            }
            store_row(work, q, t, sum, top[0], divisor);
        }
        sync_shared();
        for (int later = 1; later < QUERIES; ++later) {
            sums[later - 1] = sums[later];
            top[later - 1] = top[later];
        }
    }
}
