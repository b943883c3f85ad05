#version 310 es
// FAST: the largest t for which nine pixels in a row of the circle of 16 are all brighter, or all darker, than the centre
// by more than t. It is -1 where there is none.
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

// The least of the nine numbers from each of `first` on, where the other three follow it in the ring.
vec4 least_of_nine(vec4 first, vec4 second, vec4 third, vec4 fourth) {
    vec4 of_four = min(min(first, second), min(third, fourth));
    return min(min(of_four, of_four.yzwx), first.zwxy);
}

// The largest number that all of some arc of nine reaches.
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
