#version 310 es
// Computes the FAST corner strength of each pixel of a grey image (see image.glsl). That is the largest t for which
// nine consecutive pixels on the circle of 16 around it are all brighter, or all darker, by more than t. It is -1 where
// there is no such t. elements.glsl shares out the pixels.
#include "kernel.glsl"
#include "image.glsl"
#include "elements.glsl"

int load_src(int index);

int sample_at(ivec2 at) { return bordered(load_src(element_at(at, 0)), at); }

// The circle's 16 numbers. Number k is lane k / 4 of vector k % 4, so a swizzle turns the ring by four.
// They are floats, as NVIDIA's compiler loses the sign of a negated integer in a maximum of three.
struct Ring {
    vec4 a, b, c, d;
};

// Returns the least number of the arc of nine that starts at each lane of `first`. The other three vectors are the
// numbers that follow in the ring.
vec4 least_of_nine(vec4 first, vec4 second, vec4 third, vec4 fourth) {
    vec4 of_four = min(min(first, second), min(third, fourth));
    return min(min(of_four, of_four.yzwx), first.zwxy);
}

// Returns the largest of the minima of all arcs of nine.
float best_arc(Ring r) {
    vec4 best = least_of_nine(r.a, r.b, r.c, r.d);
    best = max(best, least_of_nine(r.b, r.c, r.d, r.a.yzwx));
    best = max(best, least_of_nine(r.c, r.d, r.a.yzwx, r.b.yzwx));
    best = max(best, least_of_nine(r.d, r.a.yzwx, r.b.yzwx, r.c.yzwx));
    return max(max(best.x, best.y), max(best.z, best.w));
}

int element(int index) {
    ivec2 at = position_of(index, SIZE.x);
    float centre = float(sample_at(at));
    Ring r = Ring(vec4(0), vec4(0), vec4(0), vec4(0));  // of differences from the centre
    for (int step = 0; step < rolled(4); ++step) {
        ivec2 offset = ivec2(step, max(step - 4, -3));  // in the first quarter
        ivec2 turned = ivec2(-offset.y, offset.x);
        vec4 four = vec4(sample_at(at + offset), sample_at(at + turned), sample_at(at - offset), sample_at(at - turned));
        r = Ring(r.b, r.c, r.d, four - centre);
    }
    float brighter = best_arc(r), darker = best_arc(Ring(-r.a, -r.b, -r.c, -r.d));
    return int(max(max(brighter, darker), 0.0)) - 1;
}
