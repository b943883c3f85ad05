// The main() of a shader that only defines element(), which computes one of COUNT results.
// An invocation owns four neighbouring results and stores them at once, so that bytes are written as whole words. The
// results count as rows of ROW_QUADS quads, of which a group owns a patch that is 8 quads wide.

SCALAR element(int index);
void store_dst(int quad, VECTOR value);

void main() {
    int tiles = CEIL_DIV(ROW_QUADS, 8), band = quotient(group_index(), tiles);
    int column = 8 * (group_index() - band * tiles) + (thread_index() & 7);
    int quad = (band * (THREADS / 8) + (thread_index() >> 3)) * ROW_QUADS + column;
    if (column >= ROW_QUADS || 4 * quad >= COUNT) return;
    VECTOR values = VECTOR(0);
    for (int lane = 0; lane < rolled(4); ++lane) values = VECTOR(values.yzw, element(min(4 * quad + lane, COUNT - 1)));
    store_dst(quad, values);
}
