// A softmax that is summed piece by piece. A vector of type LANES has one number for each of several queries.

const int SLICES = CEIL_DIV(WIDTH, 4);

// The highest score starts from here. From minus infinity, its difference to a masked one would be NaN.
#define LOWEST uintBitsToFloat(0xff7fffffu)

// exp(x - top)
LANES relative(LANES x, LANES top) {
    x -= top;
    return mix(exp(x), x, isnan(x));
}

// A weighted sum of values over the `total` of its weights.
vec4 weighted_mean(vec4 sum, float total) {
    bool is_zero = (ZERO_IF_MASKED && total == 0.0) || (ZERO_IF_NAN && (total == 0.0 || isnan(total)));
    return only_if(!is_zero, total == 0.0 ? vec4(NAN) : sum / total);
}
