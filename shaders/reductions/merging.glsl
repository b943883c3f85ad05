// A stable merge of two sorted runs, of which an invocation makes any part by itself.
// An entry is a key, the best being the lowest, and a number that goes with it.
#include "order.glsl"

ivec2 entry_at(int place);

int rank_key(SCALAR value) { return LARGEST ? ~key_of(value) : key_of(value); }

ivec2 next, ends;  // of the two runs
ivec2 left, right;  // the entries at `next`, or the last ones of runs that are used up

// The runs have these starts and lengths; only the second may be empty. Skips the first `rank` of the merged entries.
void begin_merge(ivec2 starts, ivec2 lengths, int rank) {
    int low = max(rank - lengths.y, 0), high = min(rank, lengths.x);
    while (low < high) {
        int middle = (low + high) >> 1;
        bool is_skipped = entry_at(starts.x + middle).x <= entry_at(starts.y + rank - 1 - middle).x;
        low = is_skipped ? middle + 1 : low;
        high = is_skipped ? high : middle;
    }
    next = starts + ivec2(low, rank - low);
    ends = starts + lengths;
    left = entry_at(min(next.x, ends.x - 1));
    right = entry_at(min(next.y, ends.y - 1));
}

ivec2 next_merged() {
    bool takes_left = next.y >= ends.y || (next.x < ends.x && left.x <= right.x);
    ivec2 taken = takes_left ? left : right;
    next += takes_left ? ivec2(1, 0) : ivec2(0, 1);
    ivec2 fresh = entry_at(takes_left ? min(next.x, ends.x - 1) : min(next.y, ends.y - 1));
    left = takes_left ? fresh : left;
    right = takes_left ? right : fresh;
    return taken;
}
