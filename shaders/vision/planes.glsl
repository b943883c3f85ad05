// Reads a picture of SIZE (x, y) that is stored as up to four PLANES of bytes, with any strides. The second and third
// planes have one sample for each 1 << CHROMA_SHIFT pixels along an axis.

int load_plane0(int y, int x);
#if PLANES > 1
int load_plane1(int y, int x);
#else
#define load_plane1 load_plane0
#endif
#if PLANES > 2
int load_plane2(int y, int x);
#else
#define load_plane2 load_plane1
#endif
#if PLANES > 3
int load_plane3(int y, int x);
#else
int load_plane3(int y, int x) { return 255; }
#endif

// Returns the four samples of the pixel that is nearest to `at`.
ivec4 samples_at(ivec2 at) {
    at = clamp(at, ivec2(0), SIZE - 1);
    ivec2 chroma = ivec2(at.x >> CHROMA_SHIFT.x, at.y >> CHROMA_SHIFT.y);
    return ivec4(load_plane0(at.y, at.x), load_plane1(chroma.y, chroma.x),
                 load_plane2(chroma.y, chroma.x), load_plane3(at.y, at.x));
}
