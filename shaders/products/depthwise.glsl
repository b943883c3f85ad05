// Computes one slice of a depthwise convolution at one pixel. The including shader has window.glsl, and defines
// under_window().

VECTOR load_depthwise_weights(int slice, int tap);
VECTOR under_window(int n, int slice, ivec3 at);  // zero in the padding

// Taps are loaded in batches before any is used, so that a 3x3 window waits for memory once and not nine times.
VECTOR depthwise(int n, int slice, int pixel) {
    const int BATCHES = CEIL_DIV(TAPS, min(9, MAX_LOADS)), AT_ONCE = CEIL_DIV(TAPS, BATCHES);
    ivec3 origin = window_origin(pixel);
    VECTOR sum = VECTOR(0);
    for (int first = 0; first < rolled(TAPS); first += AT_ONCE) {
        VECTOR values[AT_ONCE], weights[AT_ONCE];
        for (int k = 0; k < AT_ONCE; ++k) {
            int tap = TAPS % AT_ONCE == 0 ? first + k : min(first + k, TAPS - 1);
            values[k] = under_window(n, slice, origin + tap_offset(tap));
            weights[k] = load_depthwise_weights(slice, tap);
        }
        for (int k = 0; k < AT_ONCE; ++k) {
            if (TAPS % AT_ONCE == 0 || first + k < TAPS) sum += weights[k] * values[k];
        }
    }
    return sum;
}
