// Converts between a vector of four 16-bit or 8-bit elements and the 32-bit words that store it. Here and in every
// other shader, bit operations go lane by lane, as Arm's own driver is reported to miscompile those on vectors.

vec4 unpack_float16(uvec2 w) { return vec4(unpackHalf2x16(w.x), unpackHalf2x16(w.y)); }
ivec4 unpack_int16(uvec2 w) { return ivec4(int(w.x << 16) >> 16, int(w.x) >> 16, int(w.y << 16) >> 16, int(w.y) >> 16); }
ivec4 unpack_uint16(uvec2 w) { return ivec4(w.x & 0xffffu, w.x >> 16, w.y & 0xffffu, w.y >> 16); }
ivec4 unpack_int8(uint w) { return ivec4(int(w << 24) >> 24, int(w << 16) >> 24, int(w << 8) >> 24, int(w) >> 24); }
ivec4 unpack_uint8(uint w) { return ivec4(w & 0xffu, (w >> 8) & 0xffu, (w >> 16) & 0xffu, w >> 24); }

// Forces unpacked halves into 32-bit registers. NVIDIA's compiler leaves them in 16-bit ones until arithmetic needs
// more, and floatBitsToInt() would then return the wrong bits.
float widened(float x) { return x * opaque(1.0, 1); }
vec4 widened(vec4 v) { return v * opaque(1.0, 1); }

// Some drivers' packHalf2x16() truncates, so unless the driver ROUNDS_HALVES the values are rounded first.
uint pack_halves(vec2 v) { return packHalf2x16(ROUNDS_HALVES ? v : vec2(round_to_half(v.x), round_to_half(v.y))); }

uvec2 pack_16(vec4 v) { return uvec2(pack_halves(v.xy), pack_halves(v.zw)); }
uvec2 pack_16(ivec4 v) { return uvec2((v.x & 0xffff) | (v.y << 16), (v.z & 0xffff) | (v.w << 16)); }
uint pack_8(ivec4 v) { return uint((v.x & 0xff) | ((v.y & 0xff) << 8) | ((v.z & 0xff) << 16) | (v.w << 24)); }

// The bits of `fresh` where `mask` has ones, and else those of `old`.
uint with_bits(uint old, uint fresh, uint mask) { return (old & ~mask) | (fresh & mask); }
uvec2 with_bits(uvec2 old, uvec2 fresh, uvec2 mask) {
    return uvec2(with_bits(old.x, fresh.x, mask.x), with_bits(old.y, fresh.y, mask.y));
}

// Whether a finite value would become infinite as a half.
bool overflows_half(float x) { return abs(x) >= 65520.0 && !isinf(x); }
bool overflows_half(vec4 v) {
    return any(bvec4(overflows_half(v.x), overflows_half(v.y), overflows_half(v.z), overflows_half(v.w)));
}
