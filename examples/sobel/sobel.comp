#version 310 es
// The size of the Sobel gradient of each plane, times `gain`. An invocation owns one pixel.
#include "tensor.glsl"

layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer Image { float image_data[]; };
layout(std430, binding = 1) writeonly buffer Edges { float edges_data[]; };

uniform Tensor image;
uniform Tensor edges;
uniform float gain;

void main() {
    ivec4 position;
    if (!locate(position)) return;
    vec2 gradient = vec2(0.0);
    for (int y = -1; y <= 1; ++y) {
        for (int x = -1; x <= 1; ++x) {
            vec2 weight = vec2(x * (2 - abs(y)), y * (2 - abs(x)));
            gradient += weight * image_data[index_of(image, position + ivec4(x, y, 0, 0))];
        }
    }
    edges_data[index_of(edges, position)] = gain * length(gradient);
}
