// A stable merge of two sorted runs. An invocation can start at any rank, and so make its part of the result alone.
// An entry is a key, of which the lowest is the best, and a number that goes with it. The including shader defines
// entry_at().
#include "order.glsl"

ivec2 entry_at(int place);

int rank_key(SCALAR value) { return LARGEST ? ~key_of(value) : key_of(value); }

ivec2 next, ends;  // of the two runs
ivec2 left, right;  // the entries at `next`, or the last ones of runs that are used up

// Starts a merge of the runs with these starts and lengths, and skips its first `rank` entries by bisection. Only the
// second run may be empty.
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
