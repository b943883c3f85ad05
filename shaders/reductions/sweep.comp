#version 310 es
// Non-maximum suppression of rows of LENGTH boxes that are sorted, the best first, one block of BLOCK boxes at a time.
// The state of a box is 1 while it may still be kept, and else 0. Once its block is settled, the state counts the boxes
// that are kept up to there. A dispatch drops the boxes that the block before `first` overlaps, and settles the next.
// A group owns a block, and a team of THREADS / BLOCK invocations a box.
#include "kernel.glsl"

vec4 load_box(int row, int index, int quad);  // the low corner, then the high one
float load_setting(int which);
int load_state(int row, int index);
void store_state(int row, int index, int state);

uniform int first;  // of the block

const int MAX_OVERLAP = 0, MAX_KEPT = 1;
const int OVERLAP_ABOVE = 0, OVERLAP_FROM = 1, DISTANCE_BELOW = 2;
const int BLOCK = 128, WORDS = 4;

BEGIN_SHARED
SHARED vec4 boxes[BLOCK];
SHARED uvec4 winners;
SHARED int present[BLOCK];
SHARED uint rivals[BLOCK * WORDS];  // for each of the group's own boxes, a bit for each shared one that overlaps it
END_SHARED

float area(vec4 box) { return (box.z - box.x) * (box.w - box.y); }

bool overlap(vec4 a, vec4 b, float limit) {
    if (RULE == DISTANCE_BELOW) return dot(a.xy - b.xy, a.xy - b.xy) < limit * limit;
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    float both = opaque(sides.x * sides.y, 1);
    float share = 0.0;
    if (both > 0.0) {
        float either = opaque(opaque(area(a), 2) + opaque(area(b), 3), 4) - both;
        share = either > 0.0 ? divide(both, either) : 0.0;
    }
    return RULE == OVERLAP_FROM ? share >= limit : share > limit;
}

// Sets a bit for each of the first `count` shared boxes that is present and overlaps the box.
void find_rivals(int t, vec4 box, int count, float limit) {
    for (int word = quotient(thread_index(), BLOCK); word < unknown(WORDS); word += THREADS / BLOCK) {
        uint bits = 0u;
        for (int eight = 32 * word; eight < min(count, 32 * word + 32); eight += 8) {
            for (int k = 0; k < rolled(8); ++k) {
                int i = eight + k;
                bool counts = ours(present)[i] != 0, overlaps = overlap(box, ours(boxes)[i], limit);
                bits |= uint(i < count && counts && overlaps) << (i & 31);
            }
        }
        ours(rivals)[t * WORDS + word] = bits;
    }
}

uvec4 rivals_of(int i) {
    return uvec4(ours(rivals)[4 * i], ours(rivals)[4 * i + 1], ours(rivals)[4 * i + 2], ours(rivals)[4 * i + 3]);
}

// The boxes of the block are kept in order, each unless an earlier one that was kept is its rival.
uvec4 find_winners() {
    uvec4 won = uvec4(0u);
    for (int word = 0; word < WORDS; ++word) {
        for (int bit = 0; bit < rolled(32); ++bit) {
            uvec4 others = rivals_of(32 * word + bit);
            uint beaten = (others.x & won.x) | (others.y & won.y) | (others.z & won.z) | (others.w & won.w);
            uint is_present = uint(ours(present)[counter(32 * word + bit)]);
            won[word] |= beaten == 0u ? is_present << bit : 0u;
        }
    }
    return won;
}

void main() {
    int t = remainder(thread_index(), BLOCK), blocks_left = CEIL_DIV(LENGTH - first, BLOCK);
    int row = quotient(group_index(), blocks_left), later = remainder(group_index(), blocks_left);
    int own = first + later * BLOCK + t, earlier = first - BLOCK + t;
    bool leads = thread_index() < BLOCK;  // the team of its box
    float limit = load_setting(MAX_OVERLAP);
    int most = int(load_setting(MAX_KEPT)), kept_before = first > 0 ? load_state(row, max(first - 1, 0)) : 0;
    bool has_room = kept_before < most;
    vec4 box = load_box(row, min(own, LENGTH - 1), 0);

    if (leads && first > 0) {
        int count_before = load_state(row, max(earlier - 1, 0));
        ours(boxes)[t] = load_box(row, earlier, 0);
        ours(present)[t] = load_state(row, earlier) - (earlier > 0 ? count_before : 0);
    }
    sync_shared();
    find_rivals(t, box, first > 0 && has_room ? BLOCK : 0, limit);
    sync_shared();
    if (leads) {
        bool stays = own < LENGTH && load_state(row, own) != 0 && rivals_of(t) == uvec4(0u);
        if (later > 0 && own < LENGTH && !stays) store_state(row, own, 0);
        ours(boxes)[t] = box;
        ours(present)[t] = int(stays && has_room);
    }
    sync_shared();

    find_rivals(t, box, later == 0 && ours(present)[t] != 0 ? t : 0, limit);
    sync_shared();
    if (thread_index() == 0) ours(winners) = later == 0 && has_room ? find_winners() : uvec4(0u);
    sync_shared();
    if (later == 0 && leads && own < LENGTH) {
        uvec4 won = ours(winners);
        int kept = kept_before;
        for (int word = 0; word < WORDS; ++word) {
            kept += t < 32 * word ? 0 : bitCount(won[word] << clamp(32 * word + 31 - t, 0, 31));
        }
        store_state(row, own, min(kept, max(most, 0)));
    }
}
