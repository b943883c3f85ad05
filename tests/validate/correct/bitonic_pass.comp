#version 310 es
// One pass of a sort that spans many dispatches.
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Data { int v[]; };
uniform uint stage, pass;

void main() {
    uint i = gl_GlobalInvocationID.x, gap = 1u << (stage - pass);
    uint low = i % gap + i / gap * 2u * gap, high = low + gap;
    int a = v[low], b = v[high];
    bool rising = ((i >> stage) & 1u) == 0u;
    v[low] = rising ? min(a, b) : max(a, b);
    v[high] = rising ? max(a, b) : min(a, b);
}
