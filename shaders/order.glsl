// Turns values into *keys*: integers that sort in the same order as the values. +0 and -0 have the same key, and every
// NaN has LAST_KEY.

const int LAST_KEY = 0x7fffffff, INFINITE_BITS = 0x7f800000;

int key_of(int x) { return x; }
int key_of(float x) {
    int bits = floatBitsToInt(x), size = bits & LAST_KEY;
    return size > INFINITE_BITS ? LAST_KEY : bits < 0 ? -size : size;
}
