#version 310 es
// Every size is a uniform, so the loops are as long as the validator makes them.
layout(local_size_x = 8, local_size_y = 4, local_size_z = 2) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) readonly buffer Weights { float w[]; };
layout(std430, binding = 2) writeonly buffer Out { float y[]; };
uniform ivec3 in_size, out_size;
uniform int window, stride, pad;
uniform bool relu;

void main() {
    ivec3 o = ivec3(gl_GlobalInvocationID);
    if (any(greaterThanEqual(o, out_size))) return;
    float sum = 0.0;
    for (int c = 0; c < in_size.z; ++c)
        for (int r = 0; r < window; ++r)
            for (int s = 0; s < window; ++s) {
                ivec2 p = o.xy * stride - pad + ivec2(s, r);
                if (p.x < 0 || p.y < 0 || p.x >= in_size.x || p.y >= in_size.y) continue;
                sum += x[(c * in_size.y + p.y) * in_size.x + p.x] * w[((o.z * in_size.z + c) * window + r) * window + s];
            }
    if (relu) sum = max(sum, 0.0);
    y[(o.z * out_size.y + o.y) * out_size.x + o.x] = sum;
}
