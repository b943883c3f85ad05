#version 310 es
// Structs, matrices, and out parameters.
struct Particle { vec3 position; float mass; vec3 velocity; bool alive; };
layout(local_size_x = 32) in;
layout(std140, binding = 0) readonly buffer Before { Particle before[]; };
layout(std430, binding = 1) writeonly buffer After { Particle after[]; };
layout(std140, binding = 1) uniform World { layout(row_major) mat4 turn; vec3 walls[2]; float dt; } world;
shared Particle near[32];

bool pull(Particle a, Particle b, out vec3 force) {
    vec3 d = b.position - a.position;
    if (!b.alive || dot(d, d) == 0.0) return false;
    force = b.mass * d * pow(dot(d, d) + 0.01, -1.5);
    return true;
}

void bounce(inout Particle p) {
    for (int k = 0; k < 3; ++k)
        if (p.position[k] < world.walls[0][k] || p.position[k] > world.walls[1][k]) p.velocity[k] *= -1.0;
}

void main() {
    Particle p = before[gl_GlobalInvocationID.x];
    for (uint group = 0u; group < gl_NumWorkGroups.x; ++group) {
        near[gl_LocalInvocationID.x] = before[group * 32u + gl_LocalInvocationID.x];
        barrier();
        for (int k = 0; k < near.length(); ++k) {
            vec3 force;
            if (pull(p, near[k], force)) p.velocity += world.dt * force;
        }
        barrier();
    }
    p.position = (world.turn * vec4(p.position + world.dt * p.velocity, 1.0)).xyz;
    bounce(p);
    after[gl_GlobalInvocationID.x] = p;
}
