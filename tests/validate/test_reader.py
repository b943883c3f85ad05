"""The SPIR-V reader on damaged binaries: a module or a clear error, quickly."""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from gcrt import GCError
from gcrt.validate.glsl.glslang import to_spirv
from gcrt.validate.spirv.reader import read_module

EXTREMES = [0, 1, 2, 0xFFFF, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]


@pytest.fixture(scope="module", params=["particles", "colour"])
def binary(request):
    return to_spirv((Path(__file__).parent / "correct" / f"{request.param}.comp").read_text())


def mutate(binary, random):
    words = np.frombuffer(binary, np.uint32).copy()
    for _ in range(random.integers(1, 4)):
        at, other = random.integers(len(words), size=2)
        match random.integers(6):
            case 0:
                words[at] ^= 1 << int(random.integers(32))
            case 1:
                words[at] = random.choice(EXTREMES)
            case 2:
                words[at] = random.integers(300)  # another id or opcode
            case 3:
                words[at] = words[other]
            case 4:
                words = np.delete(words, slice(at, at + random.integers(1, 9)))
            case 5:
                words = np.insert(words, at, words[other : other + 8])
    return words.tobytes()


def test_mutations(binary):
    random, refused, start = np.random.default_rng(0), 0, time.process_time()
    for _ in range(500):
        try:
            read_module(mutate(binary, random))
        except GCError:
            refused += 1
    assert 100 < refused < 500
    assert time.process_time() - start < 10


def test_absurd_sizes_cost_no_memory(binary):
    words = np.frombuffer(binary, np.uint32).copy()
    words[np.flatnonzero(words == (4 << 16 | 43)) + 3] = 0x7FFFFFFF  # every constant, and so every array's length
    tracemalloc.start()
    try:
        assert read_module(words.tobytes()).functions
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_truncation_is_refused(binary):
    for size in (0, 3, 20, len(binary) // 8 * 4, len(binary) - 4, len(binary) - 1):
        with pytest.raises(GCError, match="damaged"):
            read_module(binary[:size])
