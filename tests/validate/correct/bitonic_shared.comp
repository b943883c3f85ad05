#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Data { float v[]; };
shared float s[64];

void main() {
    uint t = gl_LocalInvocationID.x;
    s[t] = v[gl_GlobalInvocationID.x];
    barrier();
    for (uint k = 2u; k <= 64u; k <<= 1)
        for (uint j = k >> 1; j > 0u; j >>= 1) {
            uint other = t ^ j;
            if (other > t && (s[t] > s[other]) == ((t & k) == 0u)) {
                float kept = s[t];
                s[t] = s[other];
                s[other] = kept;
            }
            barrier();  // each pass
        }
    v[gl_GlobalInvocationID.x] = s[t];
}
