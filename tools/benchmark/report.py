"""Results as Markdown tables and as a chart."""

from pathlib import Path
from statistics import geometric_mean

from workload import ARCHITECTURES, OPERATORS, QUANTIZED

NAMES = {
    "gcrt": "gcrt",
    "gcrt16": "gcrt f16",
    "gcrt4": "gcrt, 4-bit weights",
    "gcrt8": "gcrt, dynamic int8",
    "pytorch": "PyTorch float32",
    "pytorch16": "PyTorch float16",
    "ncnn": "ncnn",
    "webgpu": "onnxruntime WebGPU",
    "litert": "LiteRT GPU",
    "cpu": "onnxruntime CPU",
    "copy": "A plain copy",
    "opencv": "OpenCV, all threads",
    "opencv1": "OpenCV, one thread",
}
OURS = ("gcrt", "gcrt16", *QUANTIZED)
_EXACT = ("gcrt", "gcrt4")


def is_right(result: dict) -> bool:
    """Only `_EXACT` runtimes are held to 1e-4. The rest may compute in halves, or run an integer model in floats."""
    tolerance = result.get("tolerance", 1e-4 if result["runtime"] in _EXACT else 5e-2)
    return "failed" not in result and result["error"] <= tolerance


def tables(results: list[dict]) -> str:
    """Return a table for each section, with a column for each of its runtimes."""
    top_clock = max(result.get("mhz", 0) for result in results)
    sections = dict.fromkeys(result["section"] for result in results)
    parts = [_table(section, [r for r in results if r["section"] == section], top_clock) for section in sections]
    return "\n\n".join([*parts, f"The GPU's clock was at {top_clock} MHz unless a cell gives another."])


def _table(section: str, results: list[dict], top_clock: int) -> str:
    runtimes = [runtime for runtime in NAMES if any(result["runtime"] == runtime for result in results)]
    rows = [[section, *map(NAMES.get, runtimes), "gcrt's error"], ["---", *["--:"] * (len(runtimes) + 1)]]
    for workload in dict.fromkeys(result["workload"] for result in results):
        row = {result["runtime"]: result for result in results if result["workload"] == workload}
        ours = row["gcrt"]
        cells = [_cell(row[runtime], ours, top_clock) if runtime in row else "" for runtime in runtimes]
        error = ours.get("error", 0)
        rows.append([workload, *cells, f"{error:.0e}" if 0 < error < 1 else f"{error:.0f}"])
    if section in (ARCHITECTURES, OPERATORS):
        ratios = [_ratios(results, runtime) for runtime in runtimes[1:]]
        means = [f"{geometric_mean(each.values()):.2f}×" if each else "" for each in ratios]
        rows.append(["**Geometric mean**", "", *means, ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _ratios(results: list[dict], runtime: str) -> dict[str, float]:
    """For each workload on which both are right, the runtime's time over gcrt's."""
    times = {(result["runtime"], result["workload"]): result["ms"] for result in results if is_right(result)}
    shared = [name for who, name in times if who == runtime and ("gcrt", name) in times]
    return {name: times[runtime, name] / times["gcrt", name] for name in shared}


def _cell(result: dict, ours: dict, top_clock: int) -> str:
    if "failed" in result:
        return "failed"
    remarks = []
    if result["runtime"] not in OURS and is_right(ours):
        remarks.append(f"{result['ms'] / ours['ms']:.2f}×")
    if 0 < result.get("mhz", 0) < top_clock:
        remarks.append(f"{result['mhz']} MHz")
    if not is_right(result):
        remarks.append(f"error {result['error']:.0e}")
    time = f"{result['ms']:,.0f}" if result["ms"] >= 100 else f"{result['ms']:#.3g}"
    return f"{time} ({', '.join(remarks)})" if remarks else time


def chart(results: list[dict], title: str, path: Path) -> None:
    """Draw a bar for each architecture."""
    from matplotlib import pyplot as plt

    ratios = _ratios([result for result in results if result["section"] == ARCHITECTURES], "pytorch")
    names = sorted(ratios, key=ratios.get)
    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(8, 0.24 * len(names) + 1.2), layout="constrained")
    bars = axes.barh(names, [ratios[name] for name in names])
    axes.bar_label(bars, fmt="%.2f×", padding=4, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="gcrt's speed over PyTorch's CUDA graph, both in float32 (longer is better)", title=title)
    axes.margins(x=0.1, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, metadata={"Date": None})
