// Decodes a matrix of weights that are packed as codes of BITS bits. A column has WORDS words of 32 / BITS codes each.
// Each block of BLOCK_WORDS words has a scale and a zero point, whose type ZERO is int or float. A weight is (code -
// zero point) * scale. With LEVELS, a code first stands for the number at that index of the list.

int load_codes(int column, int word);
float load_scale(int column, int block);
ZERO load_zero(int column, int block);

const int QUADS = 8 / BITS;  // in a word

uint code_at(uint bits, int first_bit) { return (bits >> first_bit) & ((1u << BITS) - 1u); }

#ifdef LEVELS
const float LEVEL[1 << BITS] = float[](LEVELS);
vec4 steps_from(ZERO zero, ivec4 codes) {
    return vec4(LEVEL[codes.x], LEVEL[codes.y], LEVEL[codes.z], LEVEL[codes.w]) - float(zero);
}
#else
vec4 steps_from(int zero, ivec4 codes) { return vec4(codes - zero); }
vec4 steps_from(float zero, ivec4 codes) { return vec4(codes) - zero; }
#endif

// Returns four of a word's weights, less their zero point and not yet scaled.
vec4 steps_in(uint bits, int quad, ZERO zero) {
    ivec4 at = BITS * (4 * quad + ivec4(0, 1, 2, 3));
    ivec4 codes = ivec4(code_at(bits, at.x), code_at(bits, at.y), code_at(bits, at.z), code_at(bits, at.w));
    return steps_from(zero, codes);
}
