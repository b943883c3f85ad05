"""Measures a new process's time to its first result, imports included, and the host memory that it then holds.

This file is also that process's program, so it imports only what every runtime needs.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import relative_error
from runtimes import MODEL_RUNTIMES
from workload import Workload

_WARM_STARTS = 2


def start_up(workload: Workload, runtime: str, folder: Path, cache: Path) -> list[dict]:
    """Return rows for the report. The cold start has empty caches, and the warm one is the best of the next few."""
    cache.mkdir()
    results = cache / "results.npz"
    environment = os.environ | dict.fromkeys(("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH"), str(cache))
    environment["GCRT_CACHE"] = str(cache / "gcrt")
    command = [sys.executable, __file__, json.dumps(workload), runtime, str(folder), str(results)]

    def start() -> dict:
        began = time.monotonic()
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
        if done.returncode:
            return {"failed": True}
        with np.load(results) as saved, np.load(workload.file(folder, ".outputs.npz")) as expected:
            error = relative_error(saved["first"], next(iter(expected.values())))
            return {"ms": 1000 * (float(saved["ended"]) - began), "mib": float(saved["mib"]), "error": error}

    cold = start()
    warm = min((start() for _ in range(_WARM_STARTS)), key=lambda result: result.get("ms", 0))
    rows = {"cold, ms": cold, "warm, ms": warm, "host memory, MiB": warm | {"ms": warm.get("mib")}}
    common = {"section": "Starting", "runtime": runtime}
    return [common | {"workload": f"{workload.name}, {name}"} | row for name, row in rows.items()]


def _first_result(workload: Workload, runtime: str, folder: Path, results: Path) -> None:
    run = MODEL_RUNTIMES[runtime](workload, folder, dict(np.load(workload.file(folder, ".inputs.npz"))))
    first, *_ = run()
    ended = time.monotonic()
    kib = int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])
    np.savez(results, first=first, ended=ended, mib=kib / 1024)


if __name__ == "__main__":
    _first_result(Workload(*json.loads(sys.argv[1])), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
