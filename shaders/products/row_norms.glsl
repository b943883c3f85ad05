// Folds a norm of the source's rows into a staged matrix product (see staging.glsl). Each row's results are divided by
// sqrt(EPSILON + its variance), or unless CENTRE by that of its mean square. An invocation adds up the moments of the
// sources that it publishes.
//
// If CENTRE, each column of the weights adds up to zero, so a row's mean need not be subtracted. A large mean would
// cost digits, though, so a *pivot* near it is subtracted. The first guess at the pivot is the median of three
// elements. If that turns out too far off in any row, the group adds up again with the true means as pivots.

const float FAR_OFF = 16.0;  // the square of a pivot's distance from the mean, in variances

vec2 moments[SOURCE_LOADS];  // the sum, and the sum of squares
float pivots[SOURCE_LOADS];

void begin_measuring(bool is_again) {
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        vec4 x = CENTRE ? decode_src(source(source_share(load).x, 0, 0).value) : vec4(0.0);
        pivots[load] = is_again ? pivots[load] : clamp(x.z, min(x.x, x.y), max(x.x, x.y));
        moments[load] = vec2(0.0);
    }
}

vec4 measured(int load, vec4 x) {
    if (CENTRE) x = only_if(next_sources[load].is_real, x - pivots[load]);
    moments[load] += vec2(CENTRE ? (x.x + x.y) + (x.z + x.w) : 0.0, dot(x, x));
    return x;
}

// Divides the sums by their rows' norms, and moves the pivots to the means. Returns whether all the group's pivots were
// near enough. The moments are added up in `scratch`, where each row's factor and mean then replace its first entry.
bool divide_sums() {
    int alarm = row_place(ivec2(0));  // a flag, in a place that the weights no longer need
    if (CENTRE && thread_index() == 0) ours(scratch)[alarm].x = 0.0;
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        if (has_share(load, SOURCES)) ours(scratch)[source_place(source_share(load))].xy = moments[load];
    }
    sync_shared();
    for (int pixel = thread_index(); pixel < TILE_PIXELS; pixel += THREADS) {
        vec2 total = vec2(0.0);
        for (int depth = 0; depth < CHUNK; ++depth) total += ours(scratch)[source_place(ivec2(pixel, depth))].xy;
        vec2 mean = total / float(INPUTS);
        float variance = maximum(mean.y - mean.x * mean.x, 0.0) + EPSILON;
        ours(scratch)[source_place(ivec2(pixel, 0))].xy = vec2(inversesqrt(variance), mean.x);
        if (CENTRE && mean.x * mean.x > FAR_OFF * variance) ours(scratch)[alarm].x = 1.0;
    }
    sync_shared();
    for (int p = 0; p < PIXELS; ++p) {
        float factor = ours(scratch)[source_place(ivec2(p * PIXEL_THREADS + own_pixel(), 0))].x;
        for (int s = 0; s < SLICES; ++s) {
            sums[s * PIXELS + p] *= factor;
            earlier_blocks[s * PIXELS + p] *= factor;
        }
    }
    bool were_near = !CENTRE || ours(scratch)[alarm].x == 0.0;
    for (int load = 0; CENTRE && load < SOURCE_LOADS; ++load) {
        pivots[load] += ours(scratch)[source_place(ivec2(source_share(load).x, 0))].y;
    }
    sync_shared();
    return were_near;
}
