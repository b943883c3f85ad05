"""Buffer references: each faulty shader is caught, and its twin is clean.

«faulty|corrected» marks where the two differ.
"""

import re

import pytest

HEAD = """#version 460
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 8) in;
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint v[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Word { uint x; };
layout(buffer_reference) buffer Node;
layout(buffer_reference, std430) buffer Node { Node next; uint x; };
layout(buffer_reference, std430) buffer Table { Words rows[]; };
layout(push_constant) uniform P { Words src; Words dst; Word one; uint64_t raw; uvec2 pair; Node head; Table table; };
void main() {
    uint t = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x;
"""
FAULTS = [
    ("buffer-race", "Words(pair).v[«t|i»] = i; Words(uvec2(dst)).v[i] = t;", {}),
    ("buffer-race", "table.rows[«t / 2u|t»].v[i / 8u] = i;", {}),
    ("buffer-race", "uint k = 0u; for (Node n = head; uint64_t(n) != 0; n = n.next) «n.x = i|k += n.x»;", {}),
    ("out-of-range", "dst.v[i] = src.v[i« + 1u|»];", {"src": 16}),
    ("out-of-range", "Words(raw + «4|0»).v[i] = i;", {"raw": 16}),
    ("out-of-range", "(one + int(i)« - 1|»).x = i;", {}),
]


@pytest.mark.parametrize(("rule", "body", "buffers"), FAULTS)
def test_fault_and_its_twin(validate, rule, body, buffers):
    def findings(side):
        text = HEAD + re.sub(r"«(.*?)\|(.*?)»", side, body) + "\n}"
        return {(f.rule, f.severity) for f in validate(text, "desktop", groups=(2, 1, 1), buffers=buffers)}

    assert findings(r"\1") == {(rule, "error")}
    assert findings(r"\2") == set()
