#version 310 es
// Samples src (BATCH, CHANNELS, IN_SIZE) at the points of a grid (BATCH, POINTS, RANK), into dst (BATCH, CHANNELS,
// POINTS). An invocation owns one slice at one point.
// A point gives x first. Its coordinates run from -1 to 1 across the map, or count pixels if IN_PIXELS. Each axis has
// TAPS taps: 1 for nearest, 2 for linear and 4 for cubic sampling.
#include "kernel.glsl"

// Where channels lie apart in memory, an invocation takes its four BY_CHANNEL, so that it loads neighbouring taps one
// after the other.
#if BY_CHANNEL
float load_element(int n, int channel, int pixel);
vec4 load_src(int n, int channel, int pixel) { return vec4(load_element(n, channel, pixel)); }
void store_element(int n, int channel, int point, float value);
#else
vec4 load_src(int n, int slice, int pixel);
void store_dst(int n, int slice, int point, vec4 value);
#endif
float load_grid(int n, int point, int axis);

const int ZEROS = 0, BORDER = 1, REFLECTION = 2;
#define SLICES (CEIL_DIV(CHANNELS, 4))
#define SIZE (vec3(IN_SIZE))
#define SPAN (ALIGN_CORNERS ? SIZE - 1.0 : SIZE)
const vec3 LOW = vec3(ALIGN_CORNERS ? 0.0 : -0.5);

// Returns the position that is read in place of one beyond the map.
vec3 padded(vec3 at) {
    if (PADDING == REFLECTION) at = LOW + SPAN - abs(mod(abs(at - LOW), 2.0 * max(SPAN, 0.5)) - SPAN);
    return PADDING == ZEROS ? at : clamp(at, vec3(0.0), SIZE - 1.0);
}

// Returns the weight of a tap at the distance d.
float weight(float d) {
    const float A = -0.75;
    if (TAPS < 4) return TAPS == 1 ? 1.0 : 1.0 - d;
    return d <= 1.0 ? ((A + 2.0) * d - A - 3.0) * d * d + 1.0 : A * (d - 1.0) * (d - 2.0) * (d - 2.0);
}

vec4 sampled(int n, int slice, vec3 position) {
    vec3 first = TAPS == 1 ? roundEven(position) : floor(position) - float(TAPS / 2 - 1);
    vec4 sum = vec4(0.0);
    for (int tap = 0; tap < rolled((RANK > 2 ? TAPS : 1) * (RANK > 1 ? TAPS : 1) * TAPS); ++tap) {
        vec3 at = vec3(0.0);
        float share = 1.0;
        for (int axis = 0, rest = tap; axis < RANK; ++axis, rest /= TAPS) {
            at[axis] = first[axis] + float(rest % TAPS);
            share *= weight(abs(at[axis] - position[axis]));
        }
        // Tested as integers, so that no NaN or infinity can form an address outside the map.
        ivec3 pixel = ivec3(clamp(TAPS == 4 ? padded(at) : at, vec3(-1.0), SIZE));
        bool real = all(lessThan(uvec3(pixel), uvec3(IN_SIZE)));
        sum += only_if(real, share * load_src(n, slice, real ? (pixel.z * IN_SIZE.y + pixel.y) * IN_SIZE.x + pixel.x : 0));
    }
    return sum;
}

void main() {
    int i = group_index() * THREADS + thread_index();
    if (i >= BATCH * SLICES * POINTS) return;
    int n = quotient(i, SLICES * POINTS), slice = remainder(quotient(i, POINTS), SLICES), point = remainder(i, POINTS);
    vec3 position = vec3(0.0);
    for (int axis = 0; axis < RANK; ++axis) {
        float given = load_grid(n, point, axis);
        position[axis] = IN_PIXELS ? given : LOW[axis] + 0.5 * (given + 1.0) * SPAN[axis];
    }
    if (TAPS < 4) position = padded(position);
#if BY_CHANNEL
    for (int channel = 4 * slice; channel < min(4 * slice + unknown(4), CHANNELS); ++channel) {
        store_element(n, channel, point, sampled(n, channel, position).x);
    }
#else
    store_dst(n, slice, point, sampled(n, slice, position));
#endif
}
