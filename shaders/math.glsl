// Scalar functions for fused formulas. They behave as NumPy's do where GLSL leaves the result to the driver: for NaN,
// infinities and negative bases. The common ones have a single return, as NVIDIA compiles several into a loop.

#define NAN uintBitsToFloat(0x7fc00000u)
#define INFINITY uintBitsToFloat(0x7f800000u)

// Makes the run raise the kernel's fault message.
void fault();

// Returns x as a value of which the compiler knows nothing, and so cannot regroup or simplify: core ES 3.1 has no
// `precise`. gl_WorkGroupID.z is always 0. With different `disguise`s, two copies of a value do not even look equal.
int opaque(int x, int disguise) { return x + disguise * int(gl_WorkGroupID.z); }
float opaque(float x, int disguise) { return intBitsToFloat(opaque(floatBitsToInt(x), disguise)); }

// The value, negated if x has its sign bit set, as -0 does.
float with_sign_of(float value, float x) {
    return uintBitsToFloat(floatBitsToUint(value) ^ (floatBitsToUint(x) & 0x80000000u));
}

float minimum(float a, float b) { return isnan(a) ? a : isnan(b) ? b : min(a, b); }
float maximum(float a, float b) { return isnan(a) ? a : isnan(b) ? b : max(a, b); }
int minimum(int a, int b) { return min(a, b); }
int maximum(int a, int b) { return max(a, b); }

float refuse_nan(float x) {
    if (isnan(x)) fault();
    return x;
}

float square_root(float x) { return x < 0.0 ? NAN : sqrt(x); }
float exponential(float x) { return isnan(x) ? x : exp(x); }

// Returns a / b. Drivers multiply by a rounded reciprocal, which for the largest divisors is zero, so those are scaled
// down. A quotient that is a whole number is made exact, so that a floor or a cast after it is right.
float divide(float a, float b) {
    float scale = abs(b) > 1e37 ? 0.125 : 1.0;
    float near = opaque(a * scale, 1) / (b * scale), whole = roundEven(near);
    return whole * b == a ? whole : near;
}

// log(1 + x) for a small x.
float log_series(float x) {
    float s = x / (2.0 + x), t = s * s;
    return 2.0 * s * (1.0 + t * (1.0 / 3.0 + t * (1.0 / 5.0 + t / 7.0)));
}

float logarithm(float x) {
    float usual = abs(x - 1.0) < 0.25 ? log_series(x - 1.0) : log(x);
    return isnan(x) || x < 0.0 ? NAN : x == 0.0 ? -INFINITY : isinf(x) ? x : usual;
}

// exp(x) - 1 and log(1 + x), by their series where the plain forms cancel.
float exp_m1(float x) {
    float series = x * (1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0)))));
    return abs(x) < 0.25 ? series : exponential(x) - 1.0;
}

float log_1p(float x) { return abs(x) < 0.25 ? log_series(x) : logarithm(1.0 + x); }

float hyperbolic_tangent(float x) {
    float e = exp_m1(-2.0 * abs(x));
    return with_sign_of(abs(e) / (2.0 + e), x);
}

float power(float x, float y) {
    bool undefined = x != 1.0 && (isnan(x) || isnan(y) || (x < 0.0 && !isinf(x) && y != floor(y)));
    float base = abs(x);
    float size = base == 1.0 ? 1.0
               : base == 0.0 || isinf(base) ? ((base == 0.0) == (y < 0.0) ? INFINITY : 0.0)
               : pow(base, y);
    float general = undefined ? NAN : floatBitsToInt(x) < 0 && fract(0.5 * y) == 0.5 ? -size : size;
    return y == 0.0 ? 1.0 : y == 1.0 ? x : y == 2.0 ? x * x : y == 3.0 ? x * x * x : general;
}

// The nearest half, ties to even. Compilers remove a plain unpackHalf2x16(packHalf2x16(x)).
float round_to_half(float x) {
    uint bits = floatBitsToUint(x);
    float normal = uintBitsToFloat((bits + 0xfffu + ((bits >> 13) & 1u)) & 0xffffe000u);
    float finite = abs(x) < 6.103515625e-5 ? roundEven(x * 16777216.0) / 16777216.0 : normal;
    return isnan(x) ? x : abs(x) >= 65520.0 ? (x < 0.0 ? -INFINITY : INFINITY) : finite;
}

// int64 tensors are held in 32 bits. Their arithmetic faults where it would wrap.
int checked_add(int a, int b) {
    int sum = int(uint(a) + uint(b));
    if (((a ^ sum) & (b ^ sum)) < 0) fault();
    return sum;
}

int checked_subtract(int a, int b) {
    int difference = int(uint(a) - uint(b));
    if (((a ^ b) & (a ^ difference)) < 0) fault();
    return difference;
}

int checked_multiply(int a, int b) {
    int low = int(uint(a) * uint(b));
    if (abs(float(a) * float(b) - float(low)) > 1073741824.0) fault();  // a wrap moves it by a multiple of 2^32
    return low;
}

int checked_int(float x) {
    bool beyond = isnan(x) || x < -2147483648.0 || x >= 2147483648.0;
    if (beyond) fault();
    return int(beyond ? 0.0 : x);
}

// Integer division towards zero, whatever the signs. A zero divisor faults.
int divide(int a, int b) {
    if (b == 0) fault();
    int size = int(uint(abs(a)) / max(uint(abs(b)), 1u));
    return (a ^ b) < 0 ? -size : size;
}

int checked_divide(int a, int b) { return b == -1 ? checked_subtract(0, a) : divide(a, b); }

int power(int x, int y, bool checked) {
    if (y < 0) return abs(x) != 1 ? 0 : (y & 1) == 1 ? x : 1;
    int result = 1;
    for (; y > 0; y >>= 1) {
        if ((y & 1) == 1) result = checked ? checked_multiply(result, x) : result * x;
        if (y > 1) x = checked ? checked_multiply(x, x) : x * x;
    }
    return result;
}
