// Products of halves, two at a time, for staging.glsl. Two chunks are zipped into one: each word of `scratch` holds a half
// of either, so a sum runs as a pair of sums. After each chunk the pairs move to the float32 `sums`.

uint pairs[4 * SUMS];  // words, as NVIDIA's compiler converts a `mediump` array at every use
bool in_floats;

void add_products(int k, uvec4 weights, uint x) {
    for (int j = 0; j < 4; ++j) {
        if (in_floats) {
            vec2 a = unpackHalf2x16(weights[j]), b = unpackHalf2x16(x);
            sums[k][j] = sums[k][j] + a.x * b.x + a.y * b.y;
        } else {
            mediump vec2 a = unpackHalf2x16(weights[j]), b = unpackHalf2x16(x), pair = unpackHalf2x16(pairs[4 * k + j]);
            pairs[4 * k + j] = packHalf2x16(pair + a * b);
        }
    }
}

void begin_chunk() {
    for (int k = 0; k < 4 * SUMS; ++k) pairs[k] = 0u;
}

void end_chunk() {
    for (int k = 0; k < SUMS; ++k) {
        for (int j = 0; j < 4; ++j) {
            mediump vec2 pair = unpackHalf2x16(pairs[4 * k + j]);
            sums[k][j] += pair.x + pair.y;
        }
    }
}

// Of the bits of four halves each, as a LATE load gives them.
uvec4 zip(vec4 first, vec4 second) {
    uvec4 a = floatBitsToUint(first), b = floatBitsToUint(second);
    return uvec4(bitfieldInsert(a.x, b.x, 16, 16), bitfieldInsert(b.x, a.x >> 16, 0, 16),
                 bitfieldInsert(a.y, b.y, 16, 16), bitfieldInsert(b.y, a.y >> 16, 0, 16));
}

// What the group's invocations have found their sums to be. The `verdict` is the largest.
const uint ZERO = 0u, TINY = 1u, ORDINARY = 2u, OVERFLOWED = 3u;

// Whether no pair has overflowed, and the subnormal steps of halves do not show. The whole group agrees.
bool halves_had_range() {
    float size = 0.0;
    for (int k = 0; k < SUMS; ++k) size += dot(abs(sums[k]), vec4(1.0));
    bool is_finite = floatBitsToUint(size) < 0x7f800000u;
    atomicMax(ours(verdict), !is_finite ? OVERFLOWED : size > float(SUMS) / 1024.0 ? ORDINARY : size > 0.0 ? TINY : ZERO);
    sync_shared();
    return ours(verdict) == ORDINARY || ours(verdict) == ZERO;
}
