#version 310 es
// Finds the indices of the COUNT best scores in each row of (ROWS, LENGTH), the best first. An invocation owns one row.
// It keeps a heap with the worst score at the root. Equal scores must come out in the order that std::partial_sort in
// GCC's library gives them, and that order depends on every step here.
#include "kernel.glsl"

float load_score(int row, int index);
void store_dst(int row, int rank, int index);

int row;
int heap[COUNT];

bool beats(int a, int b) { return load_score(row, a) > load_score(row, b); }

// Puts an index in the place of the root of a subtree. The hole sinks to a leaf, and the index rises from there.
void replace_root(int root, int size, int index) {
    int hole = root;
    while (2 * hole + 1 < size) {
        int left = 2 * hole + 1, right = min(left + 1, size - 1);
        int worse = beats(heap[right], heap[left]) ? left : right;
        heap[hole] = heap[worse];
        hole = worse;
    }
    while (hole > root) {
        int parent = quotient(hole - 1, 2);
        if (!beats(heap[parent], index)) break;
        heap[hole] = heap[parent];
        hole = parent;
    }
    heap[hole] = index;
}

void main() {
    row = group_index() * THREADS + thread_index();
    if (row >= ROWS) return;
    for (int i = 0; i < COUNT; ++i) heap[i] = i;
    for (int root = unknown(COUNT / 2) - 1; root >= 0; --root) replace_root(root, COUNT, heap[root]);
    for (int i = COUNT; i < unknown(LENGTH); ++i) {
        if (beats(i, heap[0])) replace_root(0, COUNT, i);
    }
    for (int last = unknown(COUNT) - 1; last >= 0; --last) {
        store_dst(row, last, heap[0]);
        replace_root(0, last, heap[last]);
    }
}
