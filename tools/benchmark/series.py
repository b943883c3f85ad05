"""Workloads in which every run has another size."""

from collections.abc import Callable, Iterator

import numpy as np

SENTENCES, TOKENS, PROMPT = 200, 100, 64
CACHES = [f"past{index}" for index in range(60)]
STATE = {name.replace("past", "present"): name for name in CACHES}

Run = Callable[[dict], list[np.ndarray]]


def sentences(run: Run) -> Iterator[np.ndarray]:
    """Run sentences of random lengths, and yield the result of each."""
    random = np.random.default_rng(0)
    for length in random.integers(5, 61, SENTENCES):
        yield run({"tokens": random.integers(0, 30522, (1, length)), "mask": np.ones((1, length), np.int64)})[0]


def tokens(run: Run) -> Iterator[np.ndarray]:
    """Decode tokens after a prompt of PROMPT, and yield their logits. A key cache that a run returns goes back in."""
    random = np.random.default_rng(0)
    past = dict(zip(CACHES, random.standard_normal((len(CACHES), 1, 3, PROMPT, 64), np.float32)))
    for token in random.integers(0, 49152, (TOKENS, 1, 1)):
        logits, *present = run({"tokens": token, **past})
        past = dict(zip(CACHES, present))
        yield logits


SERIES = {"sentences": sentences, "decoder": tokens}
