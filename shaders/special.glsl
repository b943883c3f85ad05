// Circular, hyperbolic and error functions to float32 precision. GLSL allows its own an error of 2^-11 or more.

const float HALF_PI = 1.5707963267948966;

// 32 bits of 1 / (2 pi). Bit 32 is the first after the binary point.
uint turn_bits(int first) {
    const uint WORDS[7] = uint[](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
    int word = first >> 5, shift = first & 31;
    return (WORDS[word] << shift) | ((WORDS[word + 1] >> 1) >> (31 - shift));
}

// The angle is reduced in integers: that is exact for every float, and no compiler can reorder it.
vec2 sine_cosine(float x) {
    float angle = abs(x);
    uint quadrant = 0u;
    if (angle > 0.5 * HALF_PI) {
        uint bits = floatBitsToUint(angle), significand = (bits & 0x7fffffu) | 0x800000u, high, low;
        int first = int(bits >> 23) - 150 + 32;
        umulExtended(uint(opaque(int(significand), 1)), turn_bits(first + 32), high, low);
        high += significand * turn_bits(first);  // high and low are now the fraction of a turn
        quadrant = (high + 0x20000000u) >> 30;
        angle = (float(int(high - (quadrant << 30))) + float(low) / 4294967296.0) * (HALF_PI / 1073741824.0);
    }
    float t = angle * angle;
    float s = angle * (1.0 + t * (-1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t / 362880.0))));
    float c = 1.0 + t * (-1.0 / 2.0 + t * (1.0 / 24.0 + t * (-1.0 / 720.0 + t / 40320.0)));
    vec2 result = ((quadrant & 1u) == 0u ? vec2(s, c) : vec2(c, -s)) * (quadrant < 2u ? 1.0 : -1.0);
    return isnan(x) || isinf(x) ? vec2(NAN) : vec2(with_sign_of(result.x, x), result.y);
}

float tangent(float x) {
    vec2 both = sine_cosine(x);
    return both.x / both.y;
}

// The angle of the point (x, y), where neither is negative.
float first_quadrant_angle(float y, float x) {
    float ratio = x == y ? float(x > 0.0) : divide(min(x, y), max(x, y));
    bool far = ratio > 0.41421356;
    float s = far ? (ratio - 1.0) / (ratio + 1.0) : ratio, t = s * s, series = 0.0;
    for (int k = 8; k >= 0; --k) series = 1.0 / float(2 * k + 1) - t * series;
    float angle = s * series + (far ? 0.5 * HALF_PI : 0.0);
    return isnan(x) || isnan(y) ? NAN : y > x ? HALF_PI - angle : angle;
}

float other_leg(float x) { return square_root((1.0 - x) * (1.0 + x)); }
float arc_tangent(float x) { return with_sign_of(first_quadrant_angle(abs(x), 1.0), x); }
float arc_sine(float x) { return with_sign_of(first_quadrant_angle(abs(x), other_leg(x)), x); }

// The angle of the point (x, y). A zero counts with its sign.
float arc_tangent(float y, float x) {
    float angle = first_quadrant_angle(abs(y), abs(x));
    return with_sign_of(floatBitsToInt(x) < 0 ? 2.0 * HALF_PI - angle : angle, y);
}

float arc_cosine(float x) { return arc_tangent(other_leg(x), x); }

float hyperbolic_cosine(float x) {
    float e = exponential(abs(x) - 0.6931471805599453);  // halved first, so that it overflows only with the result
    return e + 0.25 / e;
}

float hyperbolic_sine(float x) { return hyperbolic_tangent(x) * hyperbolic_cosine(x); }

float area_sine(float x) {
    float a = abs(x);
    return with_sign_of(a > 1e4 ? logarithm(a) + 0.6931471805599453 : log_1p(a + a * a / (1.0 + sqrt(1.0 + a * a))), x);
}

float area_cosine(float x) { return x < 1.0 ? NAN : 2.0 * area_sine(sqrt(0.5 * (x - 1.0))); }

float area_tangent(float x) {
    float a = abs(x);
    return a > 1.0 ? NAN : with_sign_of(a == 1.0 ? INFINITY : 0.5 * log_1p(2.0 * a / (1.0 - a)), x);
}

// 1 - erf(x) for x >= 0, within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
float error_tail(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * x);
    return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
         * exp(-x * x);
}

float error_function(float x) {
    float t = x * x;
    float series = 1.1283791670955126 * x * (1.0 + t * (-1.0 / 3.0 + t * (1.0 / 10.0 + t * (-1.0 / 42.0 + t / 216.0))));
    return abs(x) < 0.4 ? series : with_sign_of(1.0 - error_tail(abs(x)), x);
}

float gelu(float x) {
    float tail = 0.5 * error_tail(0.7071067811865476 * abs(x));
    return x * (x < 0.0 ? tail : 1.0 - tail);
}

float gelu_tanh(float x) { return x / (1.0 + exp(-1.5957691216057308 * (x + 0.044715 * x * x * x))); }
