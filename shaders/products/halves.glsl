// Multiplies halves two at a time, for staging.glsl. Two chunks are *zipped* into one, so that each word of `scratch`
// holds a half from either, and each sum runs as a pair of sums. After each chunk the pairs are added to the float32
// `sums`. If halves turn out to lack the range, the group adds up again `in_floats`.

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

// Pairs up two vectors of four halves, which come as the raw bits that a LATE load gives.
uvec4 zip(vec4 first, vec4 second) {
    uvec4 a = floatBitsToUint(first), b = floatBitsToUint(second);
    return uvec4(bitfieldInsert(a.x, b.x, 16, 16), bitfieldInsert(b.x, a.x >> 16, 0, 16),
                 bitfieldInsert(a.y, b.y, 16, 16), bitfieldInsert(b.y, a.y >> 16, 0, 16));
}

// What an invocation can find its sums to be. The group's `verdict` is the highest of these.
const uint ZERO = 0u, TINY = 1u, ORDINARY = 2u, OVERFLOWED = 3u;

// Whether no pair has overflowed, and the coarse steps of subnormal halves do not show. The whole group gets one
// answer.
bool halves_had_range() {
    float size = 0.0;
    for (int k = 0; k < SUMS; ++k) size += dot(abs(sums[k]), vec4(1.0));
    bool is_finite = floatBitsToUint(size) < 0x7f800000u;
    atomicMax(ours(verdict), !is_finite ? OVERFLOWED : size > float(SUMS) / 1024.0 ? ORDINARY : size > 0.0 ? TINY : ZERO);
    sync_shared();
    return ours(verdict) == ORDINARY || ours(verdict) == ZERO;
}
