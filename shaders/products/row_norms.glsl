// A norm in front of a staged matrix product: each row's results are divided by the root of EPSILON plus its variance,
// or unless CENTRE its mean square. An invocation measures the sources that it publishes.
// If CENTRE, each column of the weights adds up to zero, so that a row's offset changes no result. A pivot is taken out
// all the same, as an offset would cost digits. It is the median of three elements, which a single outlier cannot move.

vec2 moments[SOURCE_LOADS];  // the sum, and the sum of squares
float pivots[SOURCE_LOADS];

void begin_measuring() {
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        vec4 x = CENTRE ? decode_src(source(source_share(load).x, 0, 0).value) : vec4(0.0);
        pivots[load] = clamp(x.z, min(x.x, x.y), max(x.x, x.y));
        moments[load] = vec2(0.0);
    }
}

vec4 measured(int load, vec4 x) {
    if (CENTRE) x = only_if(next_sources[load].is_real, x - pivots[load]);
    moments[load] += vec2(CENTRE ? (x.x + x.y) + (x.z + x.w) : 0.0, dot(x, x));
    return x;
}

// The moments meet in `scratch`, where each pixel's factor then takes the place of its first.
void divide_sums() {
    for (int load = 0; load < SOURCE_LOADS; ++load) {
        if (has_share(load, SOURCES)) ours(scratch)[source_place(source_share(load))].xy = moments[load];
    }
    sync_shared();
    for (int pixel = thread_index(); pixel < TILE_PIXELS; pixel += THREADS) {
        vec2 total = vec2(0.0);
        for (int depth = 0; depth < CHUNK; ++depth) total += ours(scratch)[source_place(ivec2(pixel, depth))].xy;
        vec2 mean = total / float(INPUTS);
        ours(scratch)[source_place(ivec2(pixel, 0))].x = inversesqrt(maximum(mean.y - mean.x * mean.x, 0.0) + EPSILON);
    }
    sync_shared();
    for (int p = 0; p < PIXELS; ++p) {
        float factor = ours(scratch)[source_place(ivec2(p * PIXEL_THREADS + own_pixel(), 0))].x;
        for (int s = 0; s < SLICES; ++s) {
            sums[s * PIXELS + p] *= factor;
            earlier_blocks[s * PIXELS + p] *= factor;
        }
    }
    sync_shared();
}
