#version 310 es
// Long loops that end at different times, hashing, and packed numbers.
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) writeonly buffer Out { uint y[]; };
layout(std430, binding = 1) readonly buffer In { uint halves[]; };

uint rotate(uint x, uint by) { return (x << by) | (x >> ((32u - by) & 31u)); }

void main() {
    uint i = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * 8u + gl_GlobalInvocationID.x;
    vec2 c = vec2(gl_GlobalInvocationID.xy) / 8.0 - vec2(1.5, 0.5), z = vec2(0.0);
    int n = 0;
    while (true) {
        if (n >= 200 || dot(z, z) > 4.0) break;
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        ++n;
    }
    mediump float shade = float(n) / 200.0;
    uint noise = rotate((i + 1u) * 2654435761u, i & 31u);
    uint top = 1u << findMSB(noise | 1u);
    vec2 pair = unpackHalf2x16(halves[i]) * 2.0;
    y[i] = packUnorm4x8(vec4(shade, pair, 1.0)) ^ top ^ (uint(bitCount(noise)) * noise);
}
