// The arithmetic of a softmax that is added up piece by piece. Weights are kept relative to `top`, the highest score so
// far, and the sums *fade* by a factor whenever that rises. A vector of type LANES has one number for each query.

const int SLICES = CEIL_DIV(WIDTH, 4);

// `top` starts from the lowest finite float. From minus infinity, its difference to a masked score would be NaN.
#define LOWEST uintBitsToFloat(0xff7fffffu)

// Returns exp(x - top), and keeps NaN.
LANES relative(LANES x, LANES top) {
    x -= top;
    return mix(exp(x), x, isnan(x));
}

// Divides a weighted sum of values by the `total` of its weights.
vec4 weighted_mean(vec4 sum, float total) {
    bool is_zero = (ZERO_IF_MASKED && total == 0.0) || (ZERO_IF_NAN && (total == 0.0 || isnan(total)));
    return only_if(!is_zero, total == 0.0 ? vec4(NAN) : sum / total);
}
