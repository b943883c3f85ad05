// Defines load_weights() of product.glsl for a matrix of packed codes (see packed.glsl). A vector is four inputs of one
// output. If LATE_WEIGHTS, the load returns undecoded parts, and staging.glsl calls decode_weights() later.
#include "packed.glsl"

float as_float_bits(int zero) { return intBitsToFloat(zero); }
float as_float_bits(float zero) { return zero; }
void from_float_bits(float bits, out int zero) { zero = floatBitsToInt(bits); }
void from_float_bits(float bits, out float zero) { zero = bits; }

// `parts` are the bits of a word, which of its quads is meant, the scale and the bits of the zero point.
vec4 decode_weights(vec4 parts) {
    ZERO zero;
    from_float_bits(parts.w, zero);
    return steps_in(floatBitsToUint(parts.x), floatBitsToInt(parts.y), zero) * parts.z;
}

vec4 load_weights(int g, int o, int tap, int i) {
    int block = quotient(i, QUADS * BLOCK_WORDS);
    vec2 word_and_quad = intBitsToFloat(ivec2(load_codes(o, quotient(i, QUADS)), remainder(i, QUADS)));
    vec4 parts = vec4(word_and_quad, load_scale(o, block), as_float_bits(load_zero(o, block)));
    return LATE_WEIGHTS == 1 ? parts : decode_weights(parts);
}
