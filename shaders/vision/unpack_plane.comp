#version 310 es
// Copies one plane of an imported dma-buf to its place in a frame's array: `size` bytes from the byte `start` on, in
// rows of `row_bytes` with nothing between them. A texel holds 1 << `texel_shift` bytes. An invocation owns one word.
// Planes run in order. Where two share a word, the first leaves zeros in the rest of it, and the second adds its bytes.
layout(local_size_x = 64) in;
layout(std430, binding = 0) restrict buffer Frame { highp uint words[]; };
uniform highp sampler2D plane;
uniform int start;
uniform int size;
uniform int row_bytes;
uniform int texel_shift;

uint texel_at(int column, int row) { return packUnorm4x8(texelFetch(plane, ivec2(column >> texel_shift, row), 0)); }

uint byte_at(int place) {
    int inside = clamp(place, 0, size - 1);
    int row = int(uint(inside) / uint(row_bytes)), column = inside - row * row_bytes;
    int lane = column & ((1 << texel_shift) - 1);
    return bitfieldExtract(texel_at(column, row), 8 * lane, 8) * uint(place == inside);
}

void main() {
    int word = start / 4 + int(gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x);
    int place = 4 * word - start;  // of the word's first byte in the plane
    if (place >= size) return;
    bool texels_are_words = texel_shift == 2 && ((start | row_bytes) & 3) == 0;
    if (texels_are_words) {
        int row = int(uint(place) / uint(row_bytes));
        words[word] = texel_at(place - row * row_bytes, row);
        return;
    }
    uint value = byte_at(place) | byte_at(place + 1) << 8 | byte_at(place + 2) << 16 | byte_at(place + 3) << 24;
    if (place < 0) atomicOr(words[word], value);
    else words[word] = value;
}
