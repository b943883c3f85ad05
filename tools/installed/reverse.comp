#version 310 es
// Reverses 64 numbers through shared memory. With WAIT=0, it has a race that the validator must find.
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Numbers { float numbers[64]; };
shared float copied[64];

void main() {
    uint i = gl_LocalInvocationID.x;
    copied[i] = numbers[i];
#if WAIT
    memoryBarrierShared();
    barrier();
#endif
    numbers[i] = copied[63u - i];
}
