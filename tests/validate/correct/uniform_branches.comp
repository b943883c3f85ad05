#version 310 es
// Barriers under conditions that are the same for a whole group.
layout(local_size_x = 32) in;
layout(std430, binding = 0) buffer Data { float v[]; };
uniform uint busy_groups;
shared float s[32];
shared bool again;

void main() {
    if (gl_WorkGroupID.x >= busy_groups) return;
    uint t = gl_LocalInvocationID.x;
    s[t] = v[gl_GlobalInvocationID.x];
    if (gl_WorkGroupID.x == 1u) {
        barrier();
        float other = s[31u - t];
        barrier();
        s[t] = other;
    }
    for (int round = 0; round < 8; ++round) {
        if (t == 0u) again = false;
        barrier();
        if (abs(s[t]) > 0.25) { s[t] *= 0.5; again = true; }
        barrier();
        if (!again) break;
        barrier();  // all have looked
    }
    v[gl_GlobalInvocationID.x] = s[t];
}
