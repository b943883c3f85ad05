#version 310 es
// Winograd's convolution (see winograd.glsl) in one kernel, which keeps all that it transforms in shared memory.
// A group owns TILE_PATCHES patches and TILE_SLICES output slices. One step of their sums takes one input slice of one
// plane of the window.
//
// Shared memory holds *items* of 6x6 vectors: a step's patches, then its windows of weights, and at the end the sums.
// The six rows of the items form three *pairs*, which move through a pipeline. Between two barriers, one pair is
// written from the transformed columns, one is transformed along its rows, and one is multiplied. So arithmetic and
// memory traffic overlap.
// A *team* of invocations owns one point of each pair. Each member keeps OWN_PATCHES x SLICES sums for each of those.
#define STORES_RESULTS 1
#include "winograd.glsl"

void expect_dst(int slot, int n, int g, int slice, int pixel);
void store_dst(int slot, int n, int g, int slice, int pixel, vec4 value);

const int PAIRS = 3, TEAM = PATCH_THREADS * SLICE_THREADS, SUMS = OWN_PATCHES * SLICES;
const int TILE_PATCHES = OWN_PATCHES * PATCH_THREADS, TILE_SLICES = SLICES * SLICE_THREADS;
const int WINDOWS = 4 * TILE_SLICES;
const int PATCH_COLUMNS = SPAN * TILE_PATCHES, COLUMNS = PATCH_COLUMNS + WINDOW.x * WINDOWS;  // at most THREADS
const int ALL_ROWS = (1 << SPAN) - 1;
#define PATCH_TILES (CEIL_DIV(ALL_PATCHES, TILE_PATCHES))
#define SLICE_TILES (CEIL_DIV(OUT_SLICES, TILE_SLICES))
#define STEPS (WINDOW.z * IN_SLICES)

// A gap after every four items, and a PITCH of one more than a multiple of eight, keep neighbours in different banks.
// The rows lie pair by pair, and a row's place in that order is its *level*. The two rows of a pair share most of the
// arithmetic of a column's transform.
BEGIN_SHARED
SHARED vec4 scratch[SPAN * PITCH];
END_SHARED
const int ROW_AT[SPAN] = int[](1, 2, 3, 4, 0, 5);
int place(int item, int x, int level) { return level * PITCH + SPAN * item + (item >> 2) + x; }

// As in product.glsl, invocation t ^ 1 reads the same patches and t ^ 2 the same weights.
int own_patch() { return remainder(thread_index() >> 1, PATCH_THREADS); }
int own_slice() { return (remainder(quotient(thread_index(), PATCH_THREADS), SLICE_THREADS) & ~1) | (thread_index() & 1); }
int own_point() { return place(0, remainder(quotient(thread_index(), TEAM), SPAN), quotient(thread_index(), SPAN * TEAM)); }

int own_group() { return GROUPS == 1 ? 0 : quotient(group_index(), PATCH_TILES * SLICE_TILES); }
int first_patch() { return remainder(quotient(group_index(), SLICE_TILES), PATCH_TILES) * TILE_PATCHES; }
int first_slice() { return remainder(group_index(), SLICE_TILES) * TILE_SLICES; }

// Each of the first invocations fetches and transforms one column of an item.
bool has_patch() { return thread_index() < PATCH_COLUMNS; }
bool has_window() { return !has_patch() && thread_index() < COLUMNS; }

int column_place;
ivec3 column_top;  // a patch's image, plane and pixel; a window's slice, lane of the input slice, and x
int rows_inside;  // a bit for each row of the column that is no padding

void find_column() {
    if (has_patch()) {
        int x = remainder(thread_index(), SPAN), item = quotient(thread_index(), SPAN);
        ivec4 origin = block_origin(first_patch() + item);
        ivec3 top = moved(origin.xyz * STRIDE - PAD, x, 0);
        column_place = place(item, x, 0);
        column_top = ivec3(origin.w, top.z, input_pixel(top));
        rows_inside = 0;
        for (int y = 0; y < SPAN; ++y) rows_inside |= int(is_within(moved(top, 0, y), IN_SIZE)) << y;
    } else {
        int index = thread_index() - PATCH_COLUMNS, x = remainder(index, WINDOW.x), window = quotient(index, WINDOW.x);
        column_place = place(TILE_PATCHES + window, x, 0);
        column_top = ivec3(min(first_slice() + (window >> 2), OUT_SLICES - 1), window & 3, x);
        rows_inside = ALL_ROWS;
    }
}

// The column may still be on its way from memory. Any use waits for it, so its padding is zeroed only later.
vec4 column[SPAN];
int real_rows;

void fetch(int number) {
    int plane = WINDOW.z == 1 ? 0 : quotient(number, IN_SLICES), slice = number - plane * IN_SLICES;
    if (has_patch()) {
        bool exists = OVERHANG.z == 0 || uint(column_top.y + plane * DILATION.z) < uint(IN_SIZE.z);
        real_rows = exists ? rows_inside : 0;
        for (int y = 0; y < SPAN; ++y) {
            int pixel = column_top.z + input_pixel(ivec3(0, y, plane) * DILATION);
            column[y] = load_src(column_top.x, own_group(), slice, (real_rows & (1 << y)) != 0 ? pixel : 0);
        }
    } else {
        int i = 4 * slice + column_top.y;
        bool exists = INPUTS % 4 == 0 || i < INPUTS;
        real_rows = exists ? rows_inside : 0;
        if (!has_window()) return;
        for (int y = 0; y < WINDOW.y; ++y) {
            int tap = (plane * WINDOW.y + y) * WINDOW.x + column_top.z;
            column[y] = load_weights(own_group(), column_top.x, tap, exists ? i : 0);
        }
    }
}

void zero_padding() {
    if (real_rows == ALL_ROWS) return;
    for (int y = 0; y < SPAN; ++y) column[y] = only_if((real_rows & (1 << y)) != 0, column[y]);
}

void write_pair(int pair, vec4 line[SPAN]) {
    for (int level = 2 * pair; level < 2 * pair + 2; ++level) {
        ours(scratch)[column_place + level * PITCH] = line[ROW_AT[level]];
    }
}

void transform_columns(int pair) {
    if (pair == 0) zero_padding();
    vec4 line[SPAN] = column;
    if (has_patch()) {
        transform_source(line);
        write_pair(pair, line);
    } else if (has_window()) {
        transform_weights(line, WINDOW.y);
        write_pair(pair, line);
    }
}

// Transforms a pair along its rows. The group's last invocations do this, as the first are busy with the columns.
void transform_rows(int pair) {
    int index = backwards(thread_index(), THREADS), item = index >> 1;
    int row = place(item, 0, index & 1) + place(0, 0, 2 * pair);
    vec4 line[SPAN];
    if (item < TILE_PATCHES) {
        for (int x = 0; x < SPAN; ++x) line[x] = ours(scratch)[row + x];
        transform_source(line);
        for (int x = 0; x < SPAN; ++x) ours(scratch)[row + x] = line[x];
    } else if (item < TILE_PATCHES + WINDOWS) {
        for (int x = 0; x < WINDOW.x; ++x) line[x] = ours(scratch)[row + x];
        transform_weights(line, WINDOW.x);
        for (int x = 1; x < SPAN; ++x) ours(scratch)[row + x] = line[x];
    }
}

vec4 sums[SUMS * PAIRS];

void multiply(int pair) {
    int patches = own_point() + place(own_patch(), 0, 0);
    int windows = own_point() + place(TILE_PATCHES + 4 * own_slice(), 0, 0);
    vec4 weights[4 * SLICES];
    for (int s = 0; s < SLICES; ++s) {
        int first = 4 * s * SLICE_THREADS;
        for (int k = 0; k < 4; ++k) weights[4 * s + k] = ours(scratch)[windows + place(first + k, 0, 2 * pair)];
    }
    for (int p = 0; p < OWN_PATCHES; ++p) {
        vec4 x = ours(scratch)[patches + place(p * PATCH_THREADS, 0, 2 * pair)];
        for (int k = 0; k < 4; ++k) {
            for (int s = 0; s < SLICES; ++s) sums[(s * OWN_PATCHES + p) * PAIRS + pair] += weights[4 * s + k] * x[k];
        }
    }
}

// Whether the image goes on to row `y` of a block.
bool is_output(ivec3 top, int y) { return OUT_SIZE.y % (BLOCK.y * DILATION.y) == 0 || moved(top, 0, y).y < OUT_SIZE.y; }

// Stores two of each invocation's sums, from `first` on, while the others queue up. The sums go to shared memory as
// items. Each invocation transforms one row of those, and most then transform and store one column of a block.
void store_sums(int first) {
    int x = remainder(thread_index(), BLOCK.x), item = quotient(thread_index(), BLOCK.x);
    int sum = first + quotient(item, TEAM), owner = remainder(item, TEAM);
    int number = first_patch() + remainder(sum, OWN_PATCHES) * PATCH_THREADS + remainder(owner, PATCH_THREADS);
    int slice = first_slice() + quotient(sum, OWN_PATCHES) * SLICE_THREADS + quotient(owner, PATCH_THREADS);
    ivec4 origin = block_origin(number);
    ivec3 top = moved(origin.xyz, x, 0);
    bool stores = item < 2 * TEAM && number < ALL_PATCHES && slice < OUT_SLICES && is_within(top, OUT_SIZE);
    if (stores) {
        for (int y = 0; y < BLOCK.y; ++y) {
            expect_dst(y, origin.w, own_group(), slice, output_pixel(is_output(top, y) ? moved(top, 0, y) : top));
        }
    }

    int own = own_point() + place(own_slice() * PATCH_THREADS + own_patch(), 0, 0);
    for (int k = 0; k < 2; ++k) {
        for (int pair = 0; pair < PAIRS; ++pair) ours(scratch)[own + place(k * TEAM, 0, 2 * pair)] = sums[k * PAIRS + pair];
    }
    for (int later = 2 * PAIRS; later < SUMS * PAIRS; ++later) sums[later - 2 * PAIRS] = sums[later];
    sync_shared();

    vec4 line[SPAN];
    int row = place(quotient(thread_index(), SPAN), 0, remainder(thread_index(), SPAN));
    for (int k = 0; k < SPAN; ++k) line[k] = ours(scratch)[row + k];
    transform_sums(line, BLOCK.x);
    for (int k = 0; k < BLOCK.x; ++k) ours(scratch)[row + k] = line[k];
    sync_shared();

    if (stores) {
        for (int level = 0; level < SPAN; ++level) line[ROW_AT[level]] = ours(scratch)[place(item, x, level)];
    }
    sync_shared();
    if (!stores) return;

    transform_sums(line, BLOCK.y);
    vec4 total = line[0];
    for (int y = 1; y < BLOCK.y; ++y) total += line[y];
    for (int y = 0; y < unknown(is_finite(total) ? 0 : BLOCK.y); ++y) {
        vec4 result = is_output(top, y) ? repaired(origin.w, own_group(), slice, moved(top, 0, y), line[0]) : line[0];
        for (int later = 1; later < BLOCK.y; ++later) line[later - 1] = line[later];
        line[BLOCK.y - 1] = result;
    }
    for (int y = 0; y < BLOCK.y; ++y) {
        if (is_output(top, y)) store_dst(y, origin.w, own_group(), slice, output_pixel(moved(top, 0, y)), line[y]);
    }
}

void main() {
    find_column();
    fetch(0);
    for (int k = 0; k < SUMS * PAIRS; ++k) sums[k] = vec4(0.0);
    transform_columns(0);
    transform_columns(1);
    sync_shared();
    transform_rows(0);
    sync_shared();

    // The first two pairs are transformed a step ahead, so after the last step they are never used.
    for (int number = 0; number < unknown(STEPS); ++number) {
        transform_columns(2);
        fetch(min(number + 1, STEPS - 1));
        transform_rows(1);
        multiply(0);
        sync_shared();
        transform_rows(2);
        multiply(1);
        transform_columns(0);
        sync_shared();
        transform_rows(0);
        multiply(2);
        transform_columns(1);
        sync_shared();
    }
    for (int first = 0; first < unknown(SUMS); first += 2) store_sums(first);
}
