#version 310 es
// The game of life on a torus.
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer Old { int width, height; uint cells[]; } old;
layout(std430, binding = 1) writeonly buffer New { uint cells[]; } new;

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy), size = ivec2(old.width, old.height);
    if (p.x >= size.x || p.y >= size.y) return;
    uint around = 0u;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) {
            if (dx == 0 && dy == 0) continue;
            ivec2 q = (p + ivec2(dx, dy) + size) % size;
            around += old.cells[q.y * size.x + q.x] & 1u;
        }
    uint next;
    switch (around) {
        case 2u: next = old.cells[p.y * size.x + p.x]; break;
        case 3u: next = 1u; break;
        default: next = 0u;
    }
    new.cells[p.y * size.x + p.x] = next;
}
