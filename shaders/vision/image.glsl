// Addresses an image of SIZE (x, y) with interleaved CHANNELS. Beyond its edges lies FILL if it IS_FILLED, and else the
// nearest pixel. A shader loads from element_at(), and passes the value through bordered().

ivec2 position_of(int pixel, int width) {
    int y = quotient(pixel, width);
    return ivec2(pixel - y * width, y);
}

int element_at(ivec2 at, int channel) {
    at = clamp(at, ivec2(0), SIZE - 1);
    return (at.y * SIZE.x + at.x) * CHANNELS + channel;
}

bool shows_fill(ivec2 at) { return IS_FILLED && any(greaterThanEqual(uvec2(at), uvec2(SIZE))); }
float bordered(float nearest, ivec2 at) { return shows_fill(at) ? float(FILL) : nearest; }
int bordered(int nearest, ivec2 at) { return shows_fill(at) ? int(FILL) : nearest; }
