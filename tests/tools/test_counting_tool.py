"""`tools/drivers count`, on short loops in each compiler's notation. The expected counts were worked out by hand."""

from importlib import import_module
from pathlib import Path

import pytest

INTEL = """
SIMD8 shader: an earlier attempt
        mad (8)  r1:f r1:f r2:f r3:f
SIMD16 shader: 7 instructions.
L0:
(W)     sync.nop (1)  null
        send.hdc1 (16)  r10 r2 null 0x0 0x0 // wr:2+0, rd:8; untyped_read:xyzw
(W)     send.hdc0 (8)  r20 r3 null 0x0 0x0 // wr:1+0, rd:1; oword_block_read
        mad (16)  r30:f r30:f r10:f r20.1<0>:f {Compacted}
(W)     mul (1)  r3:d r4<0>:d 16:w
(~f0.0) while (16)  L0
        mov (16)  r31:f r30:f
"""
AMD = """
BB0:
    v_mov_b32_e32 v0, 0 ; 7e000280
BB1:
    buffer_load_dwordx4 v[4:7], v1, s[0:3], 0 offen ; e05c1000
    s_buffer_load_dword s8, s[4:7], s9 ; c0200202
    v_mul_lo_u32 v1, v1, v2 ; d2850001
    v_pk_fma_f16 v0, s8, v4, v0 ; d38e4000
    s_cbranch_scc1 BB1 ; bf85fffa
"""
BIFROST = """
clause_0:
    *NOP t0
    +LOAD.i128 t1, r0, r1, @r4
    *FMA.v2f16 r8:t0, r4, r5, r8
    +BRANCHZ.i16.eq t1, r9.h0, clause_5
clause_3:
    *NOP t0
    +JUMP t1, clause_7
clause_5:
    *FMA.f32 r2:t0, r6, r7, r2
    +JUMP t1, clause_0
clause_7:
    *NOP t0
    +STORE.i32 t1, r0, r1, @r2
"""
VALHALL = """
block0 {
   FMA.f32 r60, r61, r62
} from block0

   LD_BUFFER.i128.slot0 @r4:r5:r6:r7, r0, r1
   LSHIFT_OR.i32 r0, ^r0, 0x0, 0x0
   IMUL.i32 r0, ^r0, r3
   FMA.f32 r2, r4, r5, ^r2

   BRANCHZ.eq.reconverge r3.h0, offset:-5
"""
ADRENO = """
MESA: info: Native code for unnamed CL shader
MESA: info: l0:
MESA: info:    isam.1d (f32)(xyzw)r1.x, r0.x, s#0, t#0
MESA: info:    (sy)(rpt2)mad.f32 r2.x, (r)r1.x, r0.y, (r)r2.x
MESA: info:    (nop3) mul.f r0.z, r0.z, c4.x
MESA: info:    br p0.x, #l0
"""
PI = """
MESA_SHADER_COMPUTE prog 3/1 QPU:
0x0000000000000000 nop ; mov rf1, 0
0x0000000000000000 add tmuau, rf0, rf1 ; nop
0x0000000000000000 bu.anya  -40, r:unif
0x0000000000000000 nop ; nop ; ldtmu.rf2
0x0000000000000000 nop ; fmul rf3, rf2, rf4
0x0000000000000000 fadd rf5, rf5, rf3 ; nop
0x0000000000000000 nop ; fmul rf5, rf5, rf5
"""
NESTED_INTEGERS = """
BB0:
    buffer_load_dword v1, v1, s[0:3], 0 offen ; 0
    v_mac_f32_e32 v0, v1, v1 ; 0
BB1:
    buffer_load_dword v2, v1, s[0:3], 0 offen ; 0
    v_mad_i32_i24 v3, v2, v2, v3 ; 0
    v_mad_i32_i24 v4, v2, v2, v4 ; 0
    v_mad_i32_i24 v5, v2, v2, v5 ; 0
    v_mad_i32_i24 v6, v2, v2, v6 ; 0
    v_mul_u32_u24 v1, v1, v7 ; 0
    s_cbranch_scc1 BB1 ; 0
    s_cbranch_scc1 BB0 ; 0
"""


@pytest.fixture(autouse=True)
def tool_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools" / "drivers")


def counted(parser, output, is_quantized=False):
    listing = getattr(import_module("instruction_sets"), parser)(output)
    loop = import_module("loops").hot_loop(listing, is_quantized)
    return loop.products, loop.slots, loop.loads, loop.uniform_loads, listing.registers


CASES = {
    "intel": (INTEL, (1, 4, 1, 1, 32)),
    "amd": (AMD, (2, 5, 1, 1, 8)),
    "bifrost": (BIFROST, (3, 3, 1, 0, 9)),
    "valhall": (VALHALL, (1, 8, 1, 0, 8)),
    "adreno": (ADRENO, (3, 9, 1, 0, 12)),
    "videocore": (PI, (1, 5, 1, 0, 6)),
}


@pytest.mark.parametrize("parser", CASES)
def test_a_loop_is_counted(parser):
    output, expected = CASES[parser]
    assert counted(parser, output) == expected


def test_integer_products_count_only_in_a_quantized_layer():
    assert counted("amd", NESTED_INTEGERS, is_quantized=True)[:3] == (4, 5, 1)
    assert counted("amd", NESTED_INTEGERS)[:3] == (1, 1, 1)


@pytest.mark.parametrize("text", ["conv,28", "pool,28,8,3,1", "matmul,0,8,8", "matmul,8,x,8,8"])
def test_a_wrong_layer_is_refused_with_the_right_forms(text):
    with pytest.raises(ValueError, match="write conv,SIZE"):
        import_module("layers").Layer.parse(text)
