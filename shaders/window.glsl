// The geometry of a window that slides over an input of IN_SIZE pixels to give OUT_SIZE, as in convolution and pooling.
// The window has WINDOW *taps*, which lie DILATION apart. It moves by STRIDE, and starts PAD before the input. All of
// these are (x, y, z). Pixels and taps also have flat numbers, in which x runs fastest.

const int TAPS = WINDOW.x * WINDOW.y * WINDOW.z;
#define OUT_AREA (OUT_SIZE.x * OUT_SIZE.y * OUT_SIZE.z)

ivec3 unflatten(int index, ivec3 size) {
    int row = size.y * size.z == 1 ? 0 : quotient(index, size.x);
    int plane = size.z == 1 ? 0 : quotient(row, size.y);
    return ivec3(index - row * size.x, row - plane * size.y, plane);
}

// Returns the input position under tap 0 of the output `pixel`. A negative coordinate lies in the padding.
ivec3 window_origin(int pixel) { return unflatten(pixel, OUT_SIZE) * STRIDE - PAD; }
ivec3 tap_offset(int tap) { return unflatten(tap, WINDOW) * DILATION; }
int input_pixel(ivec3 at) { return (at.z * IN_SIZE.y + at.y) * IN_SIZE.x + at.x; }

// Whether a position lies in the input. Only the axes on which some tap can fall outside, by OVERHANG, are tested.
bool inside(ivec3 at) {
    return (OVERHANG.x == 0 || uint(at.x) < uint(IN_SIZE.x))
        && (OVERHANG.y == 0 || uint(at.y) < uint(IN_SIZE.y))
        && (OVERHANG.z == 0 || uint(at.z) < uint(IN_SIZE.z));
}
