#version 310 es
// One group for each row.
layout(local_size_x = 32) in;
layout(std430, binding = 0) buffer Data { float v[]; };
uniform uint columns;
uniform float epsilon;
shared float partial[32];

float total(float own) {
    partial[gl_LocalInvocationID.x] = own;
    barrier();
    float sum = 0.0;
    for (int k = 0; k < 32; ++k) sum += partial[k];
    barrier();  // before the next use
    return sum;
}

void main() {
    uint first = gl_WorkGroupID.x * columns, t = gl_LocalInvocationID.x;
    float sum = 0.0, squares = 0.0;
    for (uint k = t; k < columns; k += 32u) sum += v[first + k];
    float mean = total(sum) / float(columns);
    for (uint k = t; k < columns; k += 32u) squares += (v[first + k] - mean) * (v[first + k] - mean);
    float scale = inversesqrt(total(squares) / float(columns) + epsilon);
    for (uint k = t; k < columns; k += 32u) v[first + k] = (v[first + k] - mean) * scale;
}
