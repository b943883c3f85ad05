#version 310 es
// A 2-D depthwise convolution (see depthwise.comp) with fewer loads. An invocation owns one slice at ROWS pixels, one
// above the other. Their windows overlap, so it loads each input and each weight once for all of them.
// It takes each column of the window in *pieces* of PIECE taps. Where there are too few pixels to fill the GPU, SPLIT
// invocations share out the pieces. Neighbouring invocations own neighbouring columns, and so read neighbouring memory.
#include "kernel.glsl"
#include "window.glsl"

VECTOR load_src(int n, int slice, int pixel);
VECTOR load_depthwise_weights(int slice, int tap);
void store_dst(int n, int slice, int pixel, VECTOR value);

// Under a dilated window, an invocation's pixels lie GAP apart, as the taps do. Such a window has no stride.
const int GAP = DILATION.y, PIECES = CEIL_DIV(WINDOW.y, PIECE), OWNERS = THREADS / SPLIT;
#define TOPS (CEIL_DIV(OUT_SIZE.y, ROWS * GAP) * GAP)
#define COLUMNS (TOPS * OUT_SIZE.x)

// A SUM is a VECTOR, or floats where those hold a sum of integers exactly: GPUs multiply them faster.
SUM sums[ROWS], weights[PIECE];
int n, slice;

#if SPLIT > 1
void expect_dst(int n, int slice, int pixel);  // starts the loads that the next store needs

BEGIN_SHARED
SHARED SUM partial[THREADS * ROWS];
END_SHARED
#endif

int top_of(int index) { return quotient(index, GAP) * ROWS * GAP + remainder(index, GAP); }

// Whether that input row of some column lies in the padding. Only those rows pay for a test.
bool may_overhang(int input_row) {
    int lowest = top_of(TOPS - 1) * STRIDE.y - PAD.y + input_row * GAP;
    return HEIGHT_VARIES || PIECES > 1 || input_row * GAP < PAD.y || lowest >= IN_SIZE.y;
}

// Adds one input to the sums whose windows cover it. Input row 0 lies `at`, and the window has `taps` rows from there.
void add_input(ivec2 at, int taps, int input_row) {
    bool is_real = !may_overhang(input_row) || uint(at.y + input_row * GAP) < uint(IN_SIZE.y);
    int pixel = at.y * IN_SIZE.x + at.x + input_row * GAP * IN_SIZE.x;
    SUM value = SUM(only_if(is_real, load_src(n, slice, is_real ? pixel : 0)));
    for (int row = 0; row < ROWS; ++row) {
        int down = input_row - row * STRIDE.y;
        bool is_tap = down >= 0 && down < PIECE && (down <= (WINDOW.y - 1) % PIECE || down < taps);
        if (is_tap) sums[row] += weights[clamp(down, 0, PIECE - 1)] * value;
    }
}

// The pieces are numbered down each column of the window.
void add_piece(ivec2 origin, int piece) {
    int across = quotient(piece, PIECES), first = remainder(piece, PIECES) * PIECE;
    for (int down = 0; down < PIECE; ++down) {
        int row = WINDOW.y % PIECE == 0 ? first + down : min(first + down, WINDOW.y - 1);
        weights[down] = SUM(load_depthwise_weights(slice, row * WINDOW.x + across));
    }
#define STEP(input_row) add_input(origin + ivec2(across, first) * DILATION.xy, WINDOW.y - first, input_row);
    INPUT_STEPS
}

void main() {
    int owner = remainder(thread_index(), OWNERS), share = SPLIT > 1 ? quotient(thread_index(), OWNERS) : 0;
    int wanted = group_index() * OWNERS + owner, count = CEIL_DIV(CHANNELS, 4) * BATCH * COLUMNS;
    if (SPLIT == 1 && wanted >= count) return;
    int i = SPLIT == 1 ? wanted : min(wanted, count - 1), column = remainder(i, COLUMNS);
    int x = remainder(column, OUT_SIZE.x), top = top_of(quotient(column, OUT_SIZE.x));
    ivec2 origin = ivec2(x, top) * STRIDE.xy - PAD.xy;
    slice = quotient(i, BATCH * COLUMNS);
    n = remainder(quotient(i, COLUMNS), BATCH);
#if SPLIT > 1
    expect_dst(n, slice, min(top + share * GAP, OUT_SIZE.y - 1) * OUT_SIZE.x + x);
#endif

    // The window's columns that lie in the padding are left out.
    int first = OVERHANG.x == 0 ? 0 : quotient(max(-origin.x, 0) + DILATION.x - 1, DILATION.x);
    int end = OVERHANG.x == 0 ? WINDOW.x : min(quotient(max(IN_SIZE.x - origin.x, 0) + DILATION.x - 1, DILATION.x), WINDOW.x);
    for (int row = 0; row < ROWS; ++row) sums[row] = SUM(0);
    for (int piece = first * PIECES + share; piece < unknown(end * PIECES); piece += SPLIT) add_piece(origin, piece);

#if SPLIT > 1
    for (int row = 0; row < ROWS; ++row) ours(partial)[(share * ROWS + row) * OWNERS + owner] = sums[row];
    sync_shared();
    for (int row = share; row < ROWS && wanted < count && top + row * GAP < OUT_SIZE.y; row += SPLIT) {
        SUM sum = SUM(0);
        for (int other = 0; other < SPLIT; ++other) sum += ours(partial)[(other * ROWS + row) * OWNERS + owner];
        int pixel = (top + row * GAP) * OUT_SIZE.x + x;
        if (ROWS > SPLIT && row > share) expect_dst(n, slice, pixel);
        store_dst(n, slice, pixel, VECTOR(sum));
    }
#else
    for (int row = 0; row < rolled(ROWS); ++row) {  // the sums queue up for one copy of the store
        int y = top + row * GAP;
        if (y < OUT_SIZE.y) store_dst(n, slice, y * OUT_SIZE.x + x, VECTOR(sums[0]));
        for (int later = 1; later < ROWS; ++later) sums[later - 1] = sums[later];
    }
#endif
}
