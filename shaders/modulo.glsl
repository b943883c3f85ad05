// Exact remainders. GLSL's % is undefined for negative operands, and its mod() loses every digit of a large quotient.

// A truncated remainder has the sign of a.
int truncated_mod(int a, int b) { return a - divide(a, b) * b; }

float truncated_mod(float a, float b) {
    if (isnan(a) || isnan(b) || isinf(a) || b == 0.0) return NAN;
    uint x = floatBitsToUint(a) & 0x7fffffffu, y = floatBitsToUint(b) & 0x7fffffffu;
    if (x < y) return a;
    // Long division of the significands, eight bits at a time.
    int x_exponent = max(int(x >> 23), 1), y_exponent = max(int(y >> 23), 1);
    uint divisor = y - (uint(y_exponent - 1) << 23), rest = (x - (uint(x_exponent - 1) << 23)) % divisor;
    for (int bits = x_exponent - y_exponent; bits > 0; bits -= 8) rest = (rest << min(bits, 8)) % divisor;
    float size = opaque(float(rest) / 8388608.0, 1) * uintBitsToFloat(uint(y_exponent) << 23);
    return uintBitsToFloat(floatBitsToUint(size) | (floatBitsToUint(a) & 0x80000000u));
}

// A floored remainder has the sign of b.
int floor_mod(int a, int b) {
    int rest = truncated_mod(a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

float floor_mod(float a, float b) {
    float rest = truncated_mod(a, b);
    if (isnan(rest)) return rest;
    if (rest == 0.0) return uintBitsToFloat(floatBitsToUint(b) & 0x80000000u);
    return (rest < 0.0) != (b < 0.0) ? rest + b : rest;
}
