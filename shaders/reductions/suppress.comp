#version 310 es
// Greedy non-maximum suppression of LENGTH boxes, for each row of scores. COUNT times, it picks the best box that no
// earlier pick overlaps, and stores its index, or -1 if none is left. Of equal scores the first wins.
// A group owns one row, and an invocation looks after every SPLIT-th box.
#include "kernel.glsl"
#include "rows.glsl"

vec4 load_box(int index, int quad);  // the low corner, then the high one
float load_score(int row, int index);
void store_dst(int row, int pick, int index);

const int MINIMUM = 0, MAXIMUM = 1;
const int STEPS = CEIL_DIV(LENGTH, SPLIT);

float combine(float a, float b, int operation) { return operation == MINIMUM ? min(a, b) : max(a, b); }

float area(vec4 box) { return max(box.z - box.x, 0.0) * max(box.w - box.y, 0.0); }

bool overlap(vec4 a, vec4 b) {
    float both = area(vec4(max(a.xy, b.xy), min(a.zw, b.zw)));
    return both > MAX_OVERLAP * (area(a) + area(b) - both);
}

void main() {
    int row = own_row(), last = -1;
    uint dropped[CEIL_DIV(STEPS, 32)];  // one bit for each own box
    for (int word = 0; word < dropped.length(); ++word) dropped[word] = 0u;

    for (int pick = 0; pick < COUNT; ++pick) {
        vec4 picked = last < 0 ? vec4(0.0) : load_box(last, 0);
        float best = -INFINITY;
        int place = LENGTH;
        for (int k = 0; k < STEPS; ++k) {
            int i = k * SPLIT + own_part();
            uint bit = 1u << (k & 31);
            if (i >= LENGTH || (dropped[k >> 5] & bit) != 0u) continue;
            float score = load_score(row, i);
            if (i == last || !(score >= MIN_SCORE) || overlap(picked, load_box(i, 0))) {
                dropped[k >> 5] |= bit;
            } else if (score > best) {
                best = score;
                place = i;
            }
        }
        float top = across_team(best, MAXIMUM);
        int winner = int(across_team(float(best == top ? place : LENGTH), MINIMUM));
        last = winner < LENGTH ? winner : -1;
        if (own_part() == 0) store_dst(row, pick, last);
    }
}
