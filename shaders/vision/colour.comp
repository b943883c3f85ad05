#version 310 es
// Converts planes of bytes (see planes.glsl) to an image of OUT_SIZE with interleaved CHANNELS. An invocation owns four
// pixels, which make CHANNELS whole words.
// If it CONVERTS, each channel is a row of MATRIX, in millionths, times (the three samples, 1), and is truncated. A
// first sample below BLACK counts as BLACK.
// An output pixel is the mean of 1 << OUT_SHIFT source pixels along each axis. The mean of a pair in a row is rounded
// up, and that of two rows is rounded down.
#include "kernel.glsl"
#include "planes.glsl"

void store_dst(int quad, ivec4 value);

#define PIXELS (OUT_SIZE.x * OUT_SIZE.y)
const ivec4 rows[3] = ivec4[](MATRIX);

int channel_of(ivec4 samples, ivec4 row) {
    ivec4 terms = ivec4(samples.xyz, 1) * row;
    return quotient(clamp(terms.x + terms.y + terms.z + terms.w, 0, 255000000), 1000000);
}

ivec4 converted(ivec2 at) {
    ivec4 samples = samples_at(at);
    if (!CONVERTS) return samples;
    if (BLACK > 0) samples.x = max(samples.x, BLACK);
    return ivec4(channel_of(samples, rows[0]), channel_of(samples, rows[1]), channel_of(samples, rows[2]), samples.w);
}

ivec4 shifted_right(ivec4 v, int bits) { return ivec4(v.x >> bits, v.y >> bits, v.z >> bits, v.w >> bits); }

ivec4 pixel(int index) {
    int y = quotient(index, OUT_SIZE.x);
    ivec2 first = ivec2((index - y * OUT_SIZE.x) << OUT_SHIFT.x, y << OUT_SHIFT.y);
    ivec4 total = ivec4(0);
    for (int down = 0; down < rolled(1 << OUT_SHIFT.y); ++down) {
        ivec4 pair = ivec4(OUT_SHIFT.x);
        for (int across = 0; across < rolled(1 << OUT_SHIFT.x); ++across) pair += converted(first + ivec2(across, down));
        total += shifted_right(pair, OUT_SHIFT.x);
    }
    return shifted_right(total, OUT_SHIFT.y);
}

void main() {
    int own = group_index() * THREADS + thread_index();
    if (4 * own >= PIXELS) return;
    uvec4 words = uvec4(0);  // one for each pixel
    for (int k = 0; k < rolled(4); ++k) words = uvec4(words.yzw, pack_8(pixel(min(4 * own + k, PIXELS - 1))));
    for (int quad = 0; quad < CHANNELS; ++quad) {
        ivec4 value;
        for (int lane = 0; lane < 4; ++lane) {
            int place = 4 * quad + lane;
            value[lane] = int(bitfieldExtract(words[place / CHANNELS], 8 * (place % CHANNELS), 8));
        }
        if (4 * (own * CHANNELS + quad) < PIXELS * CHANNELS) store_dst(own * CHANNELS + quad, value);
    }
}
