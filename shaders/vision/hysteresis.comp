#version 310 es
// Canny's hysteresis: marks the pixels that are connected to a strong one through any chain of weak ones. The image has
// COUNT pixels in rows of WIDTH. This is a union-find in three dispatches. STAGE 0 gives each pixel a label, 1 unites
// neighbours, with an invocation for each pixel, and 2 looks up each pixel's root.
// A label is an earlier pixel of the same component, or the pixel itself if that is the root. All strong pixels have
// the one root STRONG. Labels only ever fall, so the order of the unions does not matter.
#include "kernel.glsl"

int load_src(int pixel);  // 0, 1 for weak, or 2 for strong

const int STRONG = -1, NEVER = 0x7fffffff;

#if STAGE != 1
#include "elements.glsl"
#endif

#if STAGE == 0
int element(int pixel) { return load_src(pixel) == 2 ? STRONG : pixel; }

#elif STAGE == 1
int lower_label(int pixel, int label);  // an atomic minimum, which returns what was there

// Returns a pixel's root. On the way, each label moves up to its parent's.
int root_of(int pixel) {
    int child = pixel;
    while (pixel != STRONG) {
        int parent = lower_label(pixel, NEVER);
        if (parent == pixel) break;
        lower_label(child, parent);
        child = pixel;
        pixel = parent;
    }
    return pixel;
}

void unite(int a, int b) {
    while (true) {
        a = root_of(a);
        b = root_of(b);
        if (a == b) return;
        int later = max(a, b);
        b = min(a, b);
        a = lower_label(later, b);  // another invocation may have given it a parent meanwhile
    }
}

void main() {
    int pixel = group_index() * THREADS + thread_index();
    if (pixel >= COUNT) return;
    int own = load_src(pixel), y = quotient(pixel, WIDTH), x = pixel - y * WIDTH;
    for (int k = 0; k < opaque(4, 1) && own != 0; ++k) {  // the neighbours that come earlier
        ivec2 at = ivec2(x, y) + (k == 3 ? ivec2(-1, 0) : ivec2(k - 1, -1));
        bool exists = at.y >= 0 && uint(at.x) < uint(WIDTH);
        int neighbour = exists ? at.y * WIDTH + at.x : pixel, other = load_src(neighbour);
        if (exists && other != 0 && min(own, other) == 1) unite(pixel, neighbour);
    }
}

#else
int load_label(int pixel);

int element(int pixel) {
    int label = load_label(pixel);
    while (label != STRONG && label != pixel) {
        pixel = label;
        label = load_label(pixel);
    }
    return int(label == STRONG);
}
#endif
