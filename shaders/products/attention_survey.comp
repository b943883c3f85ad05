#version 310 es
// Measures an attention's operands, so that it can tell whether it may leave out the keys that a mask hides.
// Each matrix has SURVEYS groups. A group stores two *peaks*: bounds on the lengths of its share of the queries, and of
// the keys. A length counts as infinite if it is NaN. So does that of a key whose value is not finite, as even a weight
// of 0 would not hide such a value.
#include "kernel.glsl"

vec4 load_query(int n, int row, int slice);
vec4 load_key(int n, int key, int slice);
vec4 load_value(int n, int key, int slice);
void store_peak(int n, int survey, int which, float value);

BEGIN_SHARED
SHARED uint peaks[2];
END_SHARED

// Returns bits that compare as the squared lengths do, with NaN as the highest.
uint bits(float square) { return floatBitsToUint(square) & 0x7fffffffu; }

// A team of TEAM invocations shares a vector, whose squared length is at most TEAM times that of its longest share.
void main() {
    int t = thread_index(), n = quotient(group_index(), SURVEYS), survey = remainder(group_index(), SURVEYS);
    if (t < 2) ours(peaks)[t] = 0u;
    sync_shared();

    uint query_peak = 0u, key_peak = 0u;
    for (int i = survey * THREADS + t; i < max(ROWS, KEYS) * TEAM; i += SURVEYS * THREADS) {
        int row = min(quotient(i, TEAM), ROWS - 1), key = min(quotient(i, TEAM), KEYS - 1), member = remainder(i, TEAM);
        vec3 squares = vec3(0.0);
        for (int k = 0; k < rolled(CEIL_DIV(DEPTH, 4 * TEAM)); ++k) {
            int slice = min(k * TEAM + member, CEIL_DIV(DEPTH, 4) - 1);
            vec4 query = load_query(n, row, slice), part = load_key(n, key, slice);
            squares.xy += vec2(dot(query, query), dot(part, part));
        }
        for (int k = 0; k < rolled(CEIL_DIV(WIDTH, 4 * TEAM)); ++k) {
            vec4 value = load_value(n, key, min(k * TEAM + member, CEIL_DIV(WIDTH, 4) - 1));
            squares.z += dot(value, value);
        }
        query_peak = max(query_peak, bits(squares.x));
        key_peak = max(key_peak, bits(squares.z) < bits(INFINITY) ? bits(squares.y) : bits(INFINITY));
    }
    atomicMax(ours(peaks)[0], query_peak);
    atomicMax(ours(peaks)[1], key_peak);
    sync_shared();
    if (t < 2) store_peak(n, survey, t, sqrt(float(TEAM) * uintBitsToFloat(min(ours(peaks)[t], bits(INFINITY)))));
}
