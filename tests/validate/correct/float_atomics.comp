#version 310 es
// A float sum by compare-and-swap, and a maximum that looks before it updates.
layout(local_size_x = 32) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) coherent buffer Out { uint sum; uint top; };

void main() {
    float own = abs(x[gl_GlobalInvocationID.x]);
    uint expected, found = sum;
    do {
        expected = found;
        found = atomicCompSwap(sum, expected, floatBitsToUint(uintBitsToFloat(expected) + own));
    } while (found != expected);
    if (floatBitsToUint(own) > top) atomicMax(top, floatBitsToUint(own));
}
