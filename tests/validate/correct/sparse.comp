#version 310 es
// Rows of a sparse matrix, a binary search, and a walk to the root of a tree.
layout(local_size_x = 32) in;
layout(std430, binding = 0) readonly buffer Starts { uint start[]; };
layout(std430, binding = 1) readonly buffer Values { float value[]; };
layout(std430, binding = 2) readonly buffer Parents { int parent[]; };
layout(std430, binding = 3) writeonly buffer Out { vec4 y[]; };

void main() {
    uint row = gl_GlobalInvocationID.x;
    float sum = 0.0;
    for (uint k = start[row]; k < start[row + 1u]; ++k) sum += value[k];
    int low = 0, high = value.length();
    while (low < high) {
        int middle = (low + high) / 2;
        if (value[middle] < sum) low = middle + 1;
        else high = middle;
    }
    int root = int(row);
    while (parent[root] != root) root = parent[root];
    y[row] = vec4(sum, low, root, 0.0);
}
