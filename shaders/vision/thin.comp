#version 310 es
// Canny's thinning of an image of gradient magnitudes: a pixel keeps its magnitude if that beats both neighbours along
// its gradient, and else becomes 0. elements.glsl shares out the pixels.
// Of two equal magnitudes in a row or a column the first stays, so that an ideal step keeps its edge. Beyond the image,
// magnitudes are 0.
#include "kernel.glsl"
#include "image.glsl"
#include "elements.glsl"

int load_src(int index);  // the magnitudes
int load_gradient_x(int index);
int load_gradient_y(int index);

const uint ONE = 32768u, TAN_22_5 = 13573u, TAN_67_5 = TAN_22_5 + 2u * ONE;  // OpenCV's fixed point, for 16-bit gradients

int element(int index) {
    ivec2 at = position_of(index, SIZE.x), gradient = ivec2(load_gradient_x(index), load_gradient_y(index));
    uvec2 size = uvec2(abs(gradient));
    ivec2 diagonal = ivec2((gradient.x < 0) == (gradient.y < 0) ? 1 : -1, 1);
    ivec2 step = ONE * size.y < TAN_22_5 * size.x ? ivec2(1, 0) : ONE * size.y > TAN_67_5 * size.x ? ivec2(0, 1) : diagonal;
    int own = load_src(index);
    int before = bordered(load_src(element_at(at - step, 0)), at - step);
    int after = bordered(load_src(element_at(at + step, 0)), at + step);
    return own > before && own + int(step.x * step.y == 0) > after ? own : 0;
}
