"""Results as Markdown tables and as a chart."""

from pathlib import Path

NAMES = {
    "gcrt": "gcrt",
    "submit": "gcrt, `submit`",
    "gcrt16": "gcrt f16",
    "gcrt4": "gcrt, 4-bit weights",
    "pytorch": "PyTorch float32",
    "pytorch16": "PyTorch float16",
    "ncnn": "ncnn float32",
    "ncnn16": "ncnn, its defaults",
    "webgpu": "onnxruntime WebGPU",
    "litert": "LiteRT GPU",
    "cpu": "onnxruntime CPU",
    "copy": "A plain copy",
    "opencv": "OpenCV, all threads",
    "opencv1": "OpenCV, one thread",
}
OURS = ("gcrt", "submit", "gcrt16", "gcrt4")
_EXACT = ("gcrt", "submit", "gcrt4")
_COLOURS = {"gcrt": "#1f77b4", "ncnn": "#8c8c8c", "webgpu": "#c2a36b", "litert": "#9bb88f", "pytorch": "#d98c7f"}


def is_right(result: dict) -> bool:
    """The others may compute in half precision, or run an integer model in floats."""
    tolerance = result.get("tolerance", 1e-4 if result["runtime"] in _EXACT else 5e-2)
    return "failed" not in result and result["error"] <= tolerance


def tables(results: list[dict]) -> str:
    """One for each section, with a column for each runtime that it has."""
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
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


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
    from matplotlib import pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(8, 0.24 * len(results) + 1.2), layout="constrained")
    row, ticks = 0.0, {}
    for workload in dict.fromkeys(r["workload"] for r in results):
        group = [r for r in results if r["workload"] == workload and "failed" not in r and r["runtime"] not in OURS[1:]]
        ticks[row + (len(group) - 1) / 2] = workload
        for r in group:
            bars = axes.barh(row, r["ms"], 0.9, color=_COLOURS[r["runtime"].removesuffix("16")])
            axes.bar_label(bars, [f"{r['ms']:.2f}  {NAMES[r['runtime']]}"], padding=4, fontsize=8)
            row += 1
        row += 0.7
    axes.set_yticks(list(ticks), ticks.values())
    axes.set(xlabel="milliseconds, host to host (shorter is better)", title=title)
    axes.invert_yaxis()
    axes.margins(x=0.3, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, metadata={"Date": None})
