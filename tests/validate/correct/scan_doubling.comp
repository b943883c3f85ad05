#version 310 es
// Inclusive prefix sum in place, by doubling.
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Data { uint v[]; } data;
shared uint run[64];

void main() {
    uint t = gl_LocalInvocationIndex;
    run[t] = data.v[gl_GlobalInvocationID.x];
    barrier();
    for (uint d = 1u; d < 64u; d *= 2u) {
        uint left = t >= d ? run[t - d] : 0u;
        barrier();  // read before write
        run[t] += left;
        barrier();
    }
    data.v[gl_GlobalInvocationID.x] = run[t];
}
