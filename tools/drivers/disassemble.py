"""Compiles the kernels of some models. Runs in a process whose driver prints its disassembly.

The argument is a list of jobs in JSON. A line that starts with `@kernel` follows each kernel's disassembly.
"""

import json
import sys
from ctypes import CDLL
from dataclasses import replace
from pathlib import Path

from compiler import Compiler
from workloads import model_graph

from gcrt.compiled.config import GraphConfig
from gcrt.compiler.lowering import lower
from gcrt.compiler.ops import Conv
from gcrt.compiler.passes import optimize


def main() -> None:
    compiler = Compiler()
    device = compiler.context.device
    for job in json.loads(sys.argv[1]):
        config = GraphConfig(precision="f16" if job["type"] == "f16" else "f32")
        graph = model_graph(Path(job["path"]))
        for node in graph.nodes():
            if job["is_layer"] and isinstance(node.op, Conv):  # a layer is there to show the loop of plain sums
                node.op = replace(node.op, winograd=False)
        plan = lower(optimize(graph, device, config), device, config)
        kernels = [kernel for kernel in plan.kernels if kernel.flops]
        if job["is_layer"]:
            kernels = [max(kernels, key=lambda kernel: kernel.flops)]
        for kernel in {kernel.source.text: kernel for kernel in kernels}.values():
            _say("@begin")
            statistics = compiler.compile(kernel)
            variant, tile = kernel.choice.pick if kernel.choice else (kernel.shader, ())
            facts = {
                "name": job["name"] if job["is_layer"] else kernel.label[-30:],
                "type": job["type"],
                "pick": f"{variant} {','.join(map(str, tile))}".strip(),
                "failed": statistics.failed,
                "spills": statistics.spills,
            }
            _say(f"@kernel {json.dumps(facts)}")


def _say(line: str) -> None:
    CDLL(None).fflush(None)  # some compilers print through C's buffered stdout
    print(f"\n{line}", flush=True)


if __name__ == "__main__":
    main()
