// The arithmetic of quantized operators, which must give the same bits on every driver. Formulas in
// gcrt/core/fixed_point.py call it, and fixed_point_numpy.py beside that has the NumPy twins.

// a * b / 2^31, to the nearest with ties upwards.
int fraction_product(int a, int b) {
    int high, low;
    // Mesa 22 folds the product of two constants to 0, and turns (x * c) * d into x * (c * d) in 32 bits.
    imulExtended(opaque(a, 1), b, high, low);
    return (high << 1) + int(((uint(low) >> 30) + 1u) >> 1);
}

// x / 2^bits, to the nearest with ties away from zero.
int rounding_shift(int x, int bits) {
    int mask = int((1u << bits) - 1u);
    return (x >> bits) + int((x & mask) > (mask >> 1) + int(x < 0));
}

// Clamps x so that a left shift by `shift` cannot wrap. A clamped value saturates any narrower result anyway.
int shiftable(int x, int shift) {
    int limit = 0x7fffffff >> max(shift, 0);
    return clamp(x, -limit, limit);
}

// x * multiplier * 2^(shift - 31), rounded twice.
int rescale(int x, int multiplier, int shift) {
    return rounding_shift(fraction_product(shiftable(x, shift) << max(shift, 0), multiplier), max(-shift, 0));
}

// As rescale(), but rounded once, with ties away from zero. The multiplier must not be negative.
int rescale_once(int x, int multiplier, int shift) {
    uint high, low;
    umulExtended(uint(opaque(abs(shiftable(x, shift)), 1)), uint(multiplier), high, low);
    uint halves = shift < -1 ? high >> (-2 - shift) : (high << (2 + shift)) | (low >> (30 - shift));
    return sign(x) * int((halves + 1u) >> 1);
}

// The 24-bit significand and the biased exponent of a finite float. Zero gives those of the smallest subnormal.
ivec2 significand_and_exponent(int bits) {
    int exponent = (bits >> 23) & 0xff, fraction = bits & 0x7fffff, lead = 23 - findMSB(fraction | 1);
    return exponent > 0 ? ivec2(fraction | 0x800000, exponent) : ivec2(max(fraction, 1) << lead, 1 - lead);
}

// IEEE's a / b, except that a subnormal result is zero. GLSL's own may be 2.5 ulp off, so it serves as an estimate, which
// the remainder corrects. That remainder is small, so it survives the wrapping of its two terms.
float exact_quotient(float a, float b) {
    int a_bits = floatBitsToInt(a), b_bits = floatBitsToInt(b);
    int a_size = a_bits & 0x7fffffff, b_size = b_bits & 0x7fffffff;
    ivec2 x = significand_and_exponent(a_bits), y = significand_and_exponent(b_bits);
    if (x.x < y.x) x = ivec2(x.x << 1, x.y - 1);
    int q = int(float(x.x) / float(y.x) * 8388608.0) - 16;
    uint rest = (uint(x.x) << 23) - uint(q) * uint(y.x);
    q += int((2u * rest + uint(y.x)) / uint(2 * y.x));  // to the nearest; a quotient is never a tie
    int exponent = x.y - y.y + 127;
    int size = exponent < 1 ? 0 : exponent > 254 ? 0x7f800000 : ((exponent - 1) << 23) + q;
    if (a_size == 0 || isinf(b)) size = 0;
    if (b_size == 0 || isinf(a)) size = 0x7f800000;
    bool undefined = isnan(a) || isnan(b) || (a_size == b_size && (a_size == 0 || isinf(a)));
    return undefined ? NAN : intBitsToFloat(size | ((a_bits ^ b_bits) & ~0x7fffffff));
}

// x as a whole number that an int holds, rounded to even (0), away from zero (1) or towards zero (2). NaN gives 0.
float whole_steps(float x, float rounding) {
    float size = isnan(x) ? 0.0 : min(abs(x), 2147483520.0), whole = floor(size);
    if (rounding == 0.0) whole = roundEven(size);
    if (rounding == 1.0 && size - whole >= 0.5) whole += 1.0;
    return x < 0.0 ? -whole : whole;
}

// Returns whole_steps() of IEEE's a / b, for either rounding to the nearest. exact_quotient() is slow, so GLSL's own
// quotient serves unless it lies near a tie. Magnitudes are compared as bits, so that NaN takes the exact way.
float rounded_quotient(float a, float b, float rounding) {
    float near = a / b, whole = roundEven(near);
    int near_size = floatBitsToInt(near) & 0x7fffffff, b_exponent = (floatBitsToInt(b) >> 23) & 0xff;
    bool is_ordinary = near_size < floatBitsToInt(262144.0) && abs(b_exponent - 127) < 100;
    if (!is_ordinary || abs(near - whole) + 1e-6 * abs(near) >= 0.5) whole = whole_steps(exact_quotient(a, b), rounding);
    return whole;
}
