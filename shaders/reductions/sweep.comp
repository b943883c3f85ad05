#version 310 es
// Non-maximum suppression of rows of LENGTH boxes that are sorted, the best first. Each dispatch *settles* the block of
// BLOCK boxes that starts at `first`: it decides which of them are kept. Before that, it drops all the remaining boxes
// that a kept box of the block before overlaps.
// A box's state is 1 while it may still be kept, and else 0. Once its block is settled, the state is the count of kept
// boxes up to and including it.
// A group owns one block of those from `first` on, and a team of THREADS / BLOCK invocations owns one box.
#include "kernel.glsl"

vec4 load_box(int row, int index, int quad);  // the low corner, then the high one
float load_setting(int which);
int load_state(int row, int index);
void store_state(int row, int index, int state);

uniform int first;  // of the block

const int MAX_OVERLAP = 0, MAX_KEPT = 1;
const int OVERLAP_ABOVE = 0, OVERLAP_FROM = 1, DISTANCE_BELOW = 2;
const int EARLIER = 0, OWN = 1;
const int BLOCK = 128, WORDS = 4;

BEGIN_SHARED
SHARED vec4 boxes[BLOCK];
SHARED uint winners[WORDS], contested[WORDS];  // a bit for each box
SHARED uint present[2 * WORDS];  // the same, for the EARLIER block and for the group's OWN
SHARED uint rivals[BLOCK * WORDS];  // for each of the group's own boxes, a bit for each shared one that overlaps it
END_SHARED

float area(vec4 box) { return (box.z - box.x) * (box.w - box.y); }

bool overlap(vec4 a, vec4 b, float limit) {
    if (RULE == DISTANCE_BELOW) return dot(a.xy - b.xy, a.xy - b.xy) < limit * limit;
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    float both = opaque(sides.x * sides.y, 1), either = opaque(opaque(area(a), 2) + opaque(area(b), 3), 4) - both;
    float share = both > 0.0 && either > 0.0 ? divide(both, either) : 0.0;
    return RULE == OVERLAP_FROM ? share >= limit : share > limit;
}

// A quick test, which few pairs pass.
bool may_overlap(vec4 a, vec4 b, float limit) {
    if (RULE == DISTANCE_BELOW) return overlap(a, b, limit);
    bool touch_is_needed = RULE == OVERLAP_FROM ? limit > 0.0 : limit >= 0.0;
    return !(touch_is_needed && any(greaterThanEqual(vec4(a.xy, b.xy), vec4(b.zw, a.zw))));
}

// Sets a bit for each of the first `count` shared boxes that is present and overlaps the box.
void find_rivals(int t, vec4 box, int count, float limit, int set) {
    for (int word = quotient(thread_index(), BLOCK); word < unknown(WORDS); word += THREADS / BLOCK) {
        uint bits = 0u;
        int others = clamp(count - 32 * word, 0, 32);
        if (others > 0) {
            for (int bit = 0; bit < rolled(32); ++bit) {
                bits |= may_overlap(box, ours(boxes)[counter(32 * word + bit)], limit) ? 1u << bit : 0u;
            }
            bits &= ours(present)[set * WORDS + word] & (0xffffffffu >> (32 - others));
        }
        for (uint left = bits; left != 0u; left &= left - 1u) {
            int bit = findLSB(left);
            bits ^= uint(!overlap(box, ours(boxes)[32 * word + bit], limit)) << bit;
        }
        ours(rivals)[t * WORDS + word] = bits;
    }
}

uvec4 rivals_of(int i) {
    return uvec4(ours(rivals)[4 * i], ours(rivals)[4 * i + 1], ours(rivals)[4 * i + 2], ours(rivals)[4 * i + 3]);
}

// The contested boxes are settled in order: each is kept unless an earlier one that was kept is its rival.
void settle_contests() {
    uvec4 won = uvec4(ours(winners)[0], ours(winners)[1], ours(winners)[2], ours(winners)[3]);
    for (int word = 0; word < WORDS; ++word) {
        for (uint left = ours(contested)[word]; left != 0u; left &= left - 1u) {
            int bit = findLSB(left);
            uvec4 others = rivals_of(32 * word + bit);
            uint beaten = (others.x & won.x) | (others.y & won.y) | (others.z & won.z) | (others.w & won.w);
            won[word] |= uint(beaten == 0u) << bit;
        }
        ours(winners)[word] = won[word];
    }
}

void main() {
    int t = remainder(thread_index(), BLOCK), blocks_left = CEIL_DIV(LENGTH - first, BLOCK);
    int row = quotient(group_index(), blocks_left), later = remainder(group_index(), blocks_left);
    int own = first + later * BLOCK + t, earlier = first - BLOCK + t;
    bool leads = thread_index() < BLOCK;  // whether it is the first of its box's team
    float limit = load_setting(MAX_OVERLAP);
    int most = int(load_setting(MAX_KEPT)), kept_before = first > 0 ? load_state(row, max(first - 1, 0)) : 0;
    bool has_room = kept_before < most;
    vec4 box = load_box(row, min(own, LENGTH - 1), 0);
    int state = own < LENGTH ? load_state(row, own) : 0;

    int word = t >> 5;
    uint bit = 1u << (t & 31);
    if (thread_index() < WORDS) {
        ours(winners)[t] = ours(contested)[t] = ours(present)[t] = ours(present)[WORDS + t] = 0u;
    }
    bool was_kept = first > 0 && load_state(row, earlier) > (earlier > 0 ? load_state(row, earlier - 1) : 0);
    if (leads) ours(boxes)[t] = load_box(row, max(earlier, 0), 0);
    sync_shared();
    if (leads && was_kept) atomicOr(ours(present)[word], bit);
    sync_shared();
    find_rivals(t, box, first > 0 && has_room ? BLOCK : 0, limit, EARLIER);
    sync_shared();
    bool stays = state != 0 && rivals_of(t) == uvec4(0u), competes = later == 0 && stays && has_room;
    if (leads && later > 0 && state != 0 && !stays) store_state(row, own, 0);
    if (leads && competes) atomicOr(ours(present)[WORDS + word], bit);
    if (leads) ours(boxes)[t] = box;
    sync_shared();

    find_rivals(t, box, competes ? t : 0, limit, OWN);
    sync_shared();
    if (leads && competes) {
        if (rivals_of(t) == uvec4(0u)) atomicOr(ours(winners)[word], bit);
        else atomicOr(ours(contested)[word], bit);
    }
    sync_shared();
    if (thread_index() == 0) settle_contests();
    sync_shared();
    if (later == 0 && leads && own < LENGTH) {
        int kept = kept_before;
        for (int k = 0; k < WORDS; ++k) {
            kept += k > word ? 0 : bitCount(ours(winners)[k] << (k == word ? 31 - (t & 31) : 0));
        }
        store_state(row, own, min(kept, max(most, 0)));
    }
}
