// Keys: integers that are in the order of the values that they stand for. Both zeros have one key, and so have all NaNs,
// which come last.

const int LAST_KEY = 0x7fffffff, INFINITE_BITS = 0x7f800000;

int key_of(int x) { return x; }
int key_of(float x) {
    int bits = floatBitsToInt(x), size = bits & LAST_KEY;
    return size > INFINITE_BITS ? LAST_KEY : bits < 0 ? -size : size;
}
