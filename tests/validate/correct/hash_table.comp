#version 310 es
// Insertion with linear probing, a counting sort's scatter, a lock, and a mode that selects what is summed.
layout(local_size_x = 16) in;
layout(std430, binding = 0) readonly buffer Keys { uint keys[]; };
layout(std430, binding = 1) buffer Table { uint table[]; };
layout(std430, binding = 2) buffer Sorted { uint starts[16]; uint sorted[]; };
layout(std430, binding = 3) coherent buffer Total { uint lock; float total; };
uniform int mode;

void main() {
    uint key = keys[gl_GlobalInvocationID.x], slot = key * 2654435761u;
    while (true) {
        uint found = atomicCompSwap(table[slot & 1023u], 0xffffffffu, key);
        if (found == 0xffffffffu || found == key) break;
        ++slot;
    }
    sorted[atomicAdd(starts[key & 15u], 1u)] = key;
    float term;
    switch (mode) {
        case 7: term = 1.0; break;
        case 9: term = float(key); break;
    }
    for (bool done = false; !done;)
        if (atomicCompSwap(lock, 0u, 1u) == 0u) {
            total += term;
            memoryBarrierBuffer();
            atomicExchange(lock, 0u);
            done = true;
        }
}
