#version 310 es
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float y[]; };
uniform uvec2 size;
shared float tile[8][9];

void main() {
    uvec2 l = gl_LocalInvocationID.xy, from = gl_GlobalInvocationID.xy, to = gl_WorkGroupID.yx * 8u + l;
    if (all(lessThan(from, size))) tile[l.y][l.x] = x[from.y * size.x + from.x];
    barrier();
    if (all(lessThan(to, size.yx))) y[to.y * size.y + to.x] = tile[l.x][l.y];
}
