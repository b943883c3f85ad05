"""What the three Stream examples share: seeded stand-ins for trained weights, and a timed run."""

import math
import time
import zlib

import numpy as np

from gcrt import graph as g


def seeded(name, *shape):
    """Return the same values for the same name, scaled so that signals neither fade nor blow up.

    For trained weights, give a network any function like this that returns an array or a .npy path.
    """
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    if len(shape) > 1:
        values *= math.sqrt(2 / math.prod(shape[1:]))
        return values
    return np.exp(values / 10) if name.endswith(("var", "gamma")) else values / 10


def demonstrate(network, *input_shape):
    stream = network(np.random.default_rng(0).uniform(-1, 1, input_shape).astype(np.float32))
    written = len(stream.graph().nodes())
    stream.finalize(g.Target.GC)
    stream.run()  # drivers finish compiling on first use
    start = time.perf_counter()
    (scores,) = stream.run()
    elapsed = time.perf_counter() - start
    print(f"{stream.graph().name()}: {written} nodes, {len(stream.graph().nodes())} after the passes")
    print(f"top class of each image: {scores.argmax(-1)}, in {1000 * elapsed:.2f} ms")
