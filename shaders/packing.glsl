// Four 16-bit or 8-bit elements to and from the 32-bit words that hold them.

vec4 unpack_float16(uvec2 w) { return vec4(unpackHalf2x16(w.x), unpackHalf2x16(w.y)); }
ivec4 unpack_int16(uvec2 w) { return ivec4(w.xxyy << uvec4(16, 0, 16, 0)) >> 16; }
ivec4 unpack_uint16(uvec2 w) { return ivec4((w.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu); }
ivec4 unpack_int8(uint w) { return ivec4(uvec4(w) << uvec4(24, 16, 8, 0)) >> 24; }
ivec4 unpack_uint8(uint w) { return ivec4((uvec4(w) >> uvec4(0, 8, 16, 24)) & 0xffu); }

// Unpacked halves as true floats. NVIDIA's compiler leaves them in 16-bit registers until arithmetic needs more, and
// floatBitsToInt() would give the bits of those.
float widened(float x) { return x * opaque(1.0, 1); }
vec4 widened(vec4 v) { return v * opaque(1.0, 1); }

// Some drivers truncate, so there the values are rounded first.
uint pack_halves(vec2 v) { return packHalf2x16(ROUNDS_HALVES ? v : vec2(round_to_half(v.x), round_to_half(v.y))); }

uvec2 pack_16(vec4 v) { return uvec2(pack_halves(v.xy), pack_halves(v.zw)); }
uvec2 pack_16(ivec4 v) { return (uvec2(v.xz) & 0xffffu) | (uvec2(v.yw) << 16); }

uint pack_8(ivec4 v) {
    uvec4 bytes = (uvec4(v) & 0xffu) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

// Whether a finite value would become infinite as a half.
bool overflows_half(float x) { return abs(x) >= 65520.0 && !isinf(x); }
bool overflows_half(vec4 v) {
    return any(bvec4(overflows_half(v.x), overflows_half(v.y), overflows_half(v.z), overflows_half(v.w)));
}
