#version 310 es
// Lucas-Kanade optical flow between an old and a new grey image, on one level of a pyramid. A group owns one point, and
// its invocations share out the pixels of the window around it.
// A point is two vectors: (old x, old y, guessed x, guessed y), and (whether to follow it, the squared step that ends
// the search, the most steps, unused). Its result is (x, y, whether it was found, 0).
#include "kernel.glsl"
#include "image.glsl"

int load_old(int index);
int load_new(int index);
vec4 load_point(int point, int quad);
void store_dst(int point, int quad, vec4 value);

const int SIDE = 2 * RADIUS + 1, AREA = SIDE * SIDE;
const float SCALE = 1.0 / float(1 << 20);

BEGIN_SHARED
SHARED ivec2 window[AREA];  // the old pixel times 32, and both gradients in one word
SHARED vec3 partial[THREADS];
END_SHARED

// Returns the group's sum, times SCALE, to every invocation.
vec3 across_group(vec3 value) {
    ours(partial)[thread_index()] = value;
    sync_shared();
    vec3 sum = vec3(0.0);
    for (int t = 0; t < rolled(THREADS); ++t) sum += ours(partial)[counter(t)];
    sync_shared();
    return sum * SCALE;
}

bool is_inside(vec2 at) {
    return all(greaterThanEqual(at, vec2(RADIUS))) && all(lessThan(at, vec2(SIZE - 1 - RADIUS)));
}

// Returns the bilinear weights in 14 bits, for the corners in the order of corner_of().
ivec4 weights_at(vec2 at) {
    vec2 share = fract(at), rest = 1.0 - share;
    ivec3 first = ivec3(floor(vec3(rest.x * rest.y, share.x * rest.y, rest.x * share.y) * 16384.0 + 0.5));
    return ivec4(first, 16384 - first.x - first.y - first.z);
}

ivec2 corner_of(int corner) { return ivec2(corner & 1, corner >> 1); }
ivec2 offset_of(int k) { return position_of(k, SIDE) - RADIUS; }

// Returns the old pixel times 32, and its Scharr gradients.
ivec3 old_at(ivec2 at) {
    ivec3 sums = ivec3(0);
    for (int k = 0; k < rolled(9); ++k) {
        ivec2 offset = position_of(k, 3) - 1, across = 10 - 7 * abs(offset.yx);
        sums += ivec3(k == 4 ? 32 : 0, offset * across) * bordered(load_old(element_at(at + offset, 0)), at + offset);
    }
    return sums;
}

// Fills `window`, and returns the sums of xx, xy and yy of the gradients.
vec3 learn(vec2 origin) {
    vec3 sums = vec3(0.0);
    for (int k = thread_index(); k < AREA; k += THREADS) {
        ivec3 blend = ivec3(1 << 13);
        ivec4 weights = weights_at(origin);
        for (int corner = 0; corner < opaque(4, 1); ++corner) {
            blend += weights.x * old_at(ivec2(origin) + offset_of(k) + corner_of(corner));
            weights = weights.yzwx;
        }
        blend = ivec3(blend.x >> 14, blend.y >> 14, blend.z >> 14);
        ours(window)[k] = ivec2(blend.x, (blend.y << 16) | (blend.z & 0xffff));
        sums += vec3(blend.yyz * blend.yzz);
    }
    return across_group(sums);
}

vec2 mismatch(vec2 at) {
    vec2 sums = vec2(0.0);
    for (int k = thread_index(); k < AREA; k += THREADS) {
        int blend = 1 << 8;
        ivec4 weights = weights_at(at);
        for (int corner = 0; corner < rolled(4); ++corner) {
            blend += weights.x * load_new(element_at(ivec2(at) + offset_of(k) + corner_of(corner), 0));
            weights = weights.yzwx;
        }
        ivec2 old = ours(window)[k];
        sums += vec2(((blend >> 9) - old.x) * ivec2(old.y >> 16, (old.y << 16) >> 16));
    }
    return across_group(vec3(sums, 0.0)).xy;
}

void main() {
    vec4 places = load_point(group_index(), 0), settings = load_point(group_index(), 1);
    vec2 at = places.zw, last_step = vec2(0.0);
    bool is_found = settings.x != 0.0 && is_inside(places.xy);
    vec3 a = learn(is_found ? places.xy : vec2(0.0));
    float determinant = a.x * a.z - a.y * a.y, spread = sqrt((a.x - a.z) * (a.x - a.z) + 4.0 * a.y * a.y);
    is_found = is_found && determinant >= 1e-7 && (a.x + a.z - spread) / 2.0 >= LEAST_EIGENVALUE;

    for (int count = 0; count < int(settings.z) && is_found; ++count) {
        is_found = is_inside(at);
        if (!is_found) break;
        vec2 b = mismatch(at), step = vec2(a.y * b.y - a.z * b.x, a.y * b.x - a.x * b.y) / determinant;
        at += step;
        if (dot(step, step) <= settings.y) break;
        if (count > 0 && all(lessThan(abs(step + last_step), vec2(0.01)))) {
            at -= step / 2.0;
            break;
        }
        last_step = step;
    }
    if (thread_index() == 0) store_dst(group_index(), 0, vec4(at, float(is_found), 0.0));
}
