"""gcrt's own kernels in the checked run. `gcrt validate` takes every case; these tests take one of each shader."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gcrt
from gcrt.runtime.library import builtin_folder
from gcrt.validate.builtin import cases, check_case
from gcrt.validate.dispatch import check_step

FUNCTION_ONLY = {"dropout", "unpack_plane"}  # no graph operator reaches these
SHADERS = sorted({path.stem for path in builtin_folder().rglob("*.comp")} - FUNCTION_ONLY)


@pytest.fixture(scope="module")
def cases_of():
    by_shader = defaultdict(list)
    for case in cases():
        for shader in {kernel.shader for kernel in case.kernels}:
            by_shader[shader].append(case)
    return by_shader


@pytest.mark.parametrize("shader", SHADERS)
def test_clean_and_equal_to_the_driver(shader, cases_of, es31_min):
    found = cases_of[shader]
    assert found, f"no operator's example reaches {shader}.comp"
    assert check_case(found[len(found) // 2], "es31-min", es31_min).findings == []


def test_a_depthwise_merged_into_the_next_convolution(cases_of, es31_min):
    case = next(case for case in cases_of["conv"] + cases_of["conv_staged"] if case.name == "Separable-0")
    assert len(case.kernels) == 1
    assert check_case(case, "es31-min", es31_min).findings == []


@pytest.fixture(scope="module")
def case_of_format(cases_of):
    every = [case for found in cases_of.values() for case in found]
    return {b.texels: case for case in every for kernel in case.kernels for b in kernel.bindings if b.texels}


@pytest.mark.parametrize("texels", ["r32f", "r32i", "r8ui", "rgba32f", "rgba32i", "rgba16f", "rgba8i", "rgba8ui"])
def test_buffer_textures_are_read_as_the_driver_reads_them(texels, case_of_format):
    assert check_case(case_of_format[texels], "es31-min", gcrt.GCScheduler.get()).findings == []


def test_a_fetch_beyond_a_buffer_texture_is_caught(cases_of):
    case = next(case for case in cases_of["softmax"] if case.reads_textures)
    (kernel,) = case.kernels
    shortened = [binding._replace(size=4) if binding.texels else binding for binding in kernel.bindings]
    findings = replace(case, kernels=[replace(kernel, bindings=shortened)]).run().findings
    assert {finding.rule for finding in findings} == {"out-of-range"}


def test_dropout_is_clean(monkeypatch):
    findings = []
    monkeypatch.setitem(vars(gcrt.GCScheduler.get()), "observer", lambda step: findings.append(check_step(step)))
    source, mask, result = gcrt.GCTensor.from_numpy(np.ones((3, 7), np.float32)), gcrt.GCTensor(), gcrt.GCTensor()
    dropout = gcrt.GCDropoutLayer()
    dropout.configure(source, mask, result, 0.5, True)
    dropout.run()
    assert findings and not any(findings)


def without(case, file, pattern):
    """The case with the first line of `file` that matches left empty."""

    def edit(source):
        lines = source.text.split("\n")
        for number, (origin, _) in enumerate(source.origins):
            if Path(origin).name == file and re.search(pattern, lines[number]):
                return replace(source, text="\n".join([*lines[:number], "", *lines[number + 1 :]]))
        return source

    kernels = [replace(kernel, source=edit(kernel.source)) for kernel in case.kernels]
    assert any(new.source != old.source for new, old in zip(kernels, case.kernels))
    return replace(case, kernels=kernels)


@pytest.mark.parametrize(
    ("shader", "file", "pattern", "rules"),
    [
        ("conv_staged", "staging.glsl", r"sync_shared\(\);", {"shared-race"}),
        ("softmax", "across.glsl", r"sync_shared\(\);", {"shared-race"}),
        ("recurrent", "recurrent.comp", r"sync_shared\(\);", {"shared-race"}),
        ("depthwise", "depthwise.comp", r"if \(.*\) return;", {"out-of-range", "buffer-race"}),
        ("gather", "gather.comp", r"if \(.*\) return;", {"out-of-range", "buffer-race"}),
    ],
)
def test_a_missing_barrier_or_guard_is_caught(cases_of, shader, file, pattern, rules):
    assert any(finding.rule in rules for case in cases_of[shader] for finding in without(case, file, pattern).run()[0])
