"""Ways to pass data between invocations are clean, and each is caught once a part of it is taken out.

«faulty|corrected» marks where the two differ.
"""

import re

import pytest

HEAD = """#version 450
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_KHR_shader_subgroup_ballot : enable
layout(local_size_x = 8) in;
layout(std430, binding = 0) coherent buffer Work { uint flag; uint count; uint flags[64]; uint data[64]; };
layout(std430, binding = 1) writeonly buffer Out { uint o[]; };
layout(r32ui, binding = 0) coherent uniform uimage2D tops;
shared uint s, several[8];
#define SEMANTICS(kind) gl_StorageSemanticsBuffer, gl_Semantics##kind
uint look(uint at) { return atomicOr(flags[at], 0u); }
void main() {
    uint t = gl_LocalInvocationID.x, g = gl_WorkGroupID.x, i = gl_GlobalInvocationID.x;
"""


def mail(send, wait):
    return f"if (i == 0u) {{ data[0] = 7u; {send}; }}\nif (i == 8u) {{ {wait}; o[0] = data[0]; }}"


SEND, WAIT = "memoryBarrierBuffer(); atomicExchange(flag, 1u)", "while (atomicAdd(flag, 0u) == 0u) {}"
RELEASE = "atomicStore(flag, 1u, gl_ScopeDevice, SEMANTICS(Release))"
ACQUIRE = "while (atomicLoad(flag, gl_ScopeDevice, SEMANTICS(Acquire)) == 0u) {}"
RELAXED = "while (atomicLoad(flag, gl_ScopeDevice, 0, 0) == 0u) {}"

BUFFER_RACES = {
    "scope of the fence": mail("«groupMemoryBarrier|memoryBarrier»(); atomicExchange(flag, 1u)", WAIT),
    "plain flag": mail("«|memoryBarrierBuffer();» flag = 1u", "while (flag == 0u) {}"),
    "no acquire": mail(RELEASE, f"«{RELAXED}|{ACQUIRE}»"),
    "release sequence": mail(SEND, "«atomicStore(flag, 2u, gl_ScopeDevice, 0, 0)|atomicAdd(flag, 1u)»;" + WAIT),
    "relay": """
        if (i == 0u) { data[0] = 7u; memoryBarrier(); atomicExchange(flags[0], 1u); }
        if (i == 8u) { while (look(0u) == 0u) {} «|memoryBarrier();» atomicExchange(flags[1], 1u); }
        if (i == 16u) { while (look(1u) == 0u) {} o[0] = data[0]; }""",
    "last group sums up and resets": """
        data[i] = i + 1u; «|memoryBarrierBuffer();» barrier();
        if (t == 0u) s = atomicAdd(count, 1u);
        barrier();
        if (s != 2u) return;
        o[t] = data[t] + data[t + 8u] + data[t + 16u];
        if (t == 1u) count = 0u;""",
    "elected to count": """
        data[i] = i + 1u; «|subgroupBarrier();»
        if (subgroupElect()) { memoryBarrier(); if (atomicAdd(count, 1u) == 2u) o[0] = data[1] + data[9]; }""",
    "a count that nobody waits for": """
        data[i] = i + 1u; memoryBarrier();
        uint slot = atomicAdd(count, 1u);
        o[i] = slot + data[«i % 8u|i»];""",
    "look back": """
        if (t == 0u) { data[g] = g + 1u; «|memoryBarrierBuffer();» atomicExchange(flags[g], 1u); }
        uint sum = 0u;
        for (uint back = g; back > 0u;) {
            if (t == 0u) s = look(back - 1u);
            barrier();
            uint state = s;
            barrier();
            if (state != 0u) sum += data[--back];
        }
        o[i] = sum;""",
    "refit of a tree": """
        if (i >= 16u) return;
        data[16u + i] = i + 1u;
        for (uint node = (16u + i) / 2u; node > 0u; node /= 2u) {
            «|memoryBarrierBuffer();»
            if (atomicAdd(flags[node], 1u) == 0u) return;
            data[node] = data[2u * node] + data[2u * node + 1u];
        }""",
    "own bits": "atomicOr(flags[g], 1u << t); uint word = flags[g]; o[i] = (word >> («t ^ 1u|t»)) & 1u;",
    "a look that guards more than its atomic": """
        uint bit = 1u << (i % 4u);
        if ((flag & bit) != 0u) return;
        «atomicOr(flag, bit);|if ((atomicOr(flag, bit) & bit) == 0u)» o[atomicAdd(count, 1u)] = bit;""",
    "a look at another texel": """
        if (imageLoad(tops, ivec2(«1u - t % 2u|t % 2u», 0)).x < i) imageAtomicMax(tops, ivec2(t % 2u, 0), i + 99u);""",
    "a look that is kept": "uint top = count; if (i > top) atomicMax(count, i); o[i] = «top|i»;",
    "a bound is no flag": """
        if (t == 0u) flags[g] = 3u;
        memoryBarrierBuffer(); «|barrier();»
        for (uint k = 0u; k < flags[g] % 4u; ++k) o[i] = k;""",
}
SHARED_RACES = {
    "pairs": """
        if (t == 0u) s = 0u;
        barrier();
        several[t] = t; «|memoryBarrierShared();»
        if (atomicAdd(s, 1u) == 7u) o[g] = several[0];""",
}
DIVERGENT_BARRIERS = {
    "a flag that is raised later": """
        bool fine = true;
        if (look(0u) != 0u) fine = false;
        «if (!fine) return;|»
        barrier();
        if (fine && i == 23u) atomicOr(flags[0], 1u);""",
    "a flag that this data never raises": """
        «|if (t == 0u) s = atomicOr(flag, 0u); barrier();»
        if («atomicOr(flag, 0u)|s» == 1u) return;
        if (data[i] == 123456u) atomicMax(flag, 1u);
        barrier();""",
}
ENDLESS_WAITS = {
    "for a later group": "if (t == 0u) { if (g == «0u|2u») while (look(1u) == 0u) {} atomicExchange(flags[g], 1u); }",
    "for its own subgroup": "if (t == «1u|4u») while (look(g) == 0u) {}\nif (t == 0u) atomicExchange(flags[g], 1u);",
}
KINDS = {
    "buffer-race": BUFFER_RACES,
    "shared-race": SHARED_RACES,
    "divergent-barrier": DIVERGENT_BARRIERS,
    "step-limit": ENDLESS_WAITS,
}
CASES = [pytest.param(rule, body, id=name) for rule, cases in KINDS.items() for name, body in cases.items()]


@pytest.mark.parametrize(("rule", "body"), CASES)
def test_fault_and_its_twin(validate, rule, body):
    def rules(side):
        text = HEAD + re.sub(r"«(.*?)\|(.*?)»", side, body) + "\n}"
        size = 4 if rule == "step-limit" else 8
        return {finding.rule for finding in validate(text, "desktop", groups=(3, 1, 1), subgroup_size=size)}

    assert rules(r"\1") == {rule}
    assert rules(r"\2") == set()
