"""Stream chunks through an ONNX model whose state stays on the GPU, and check each against onnxruntime.

The chunks are the rows of `input_0` in NAME.io.npz, over and over; `check_models.py` describes that file, and the
tolerance. onnxruntime gets its own state back from the host at every chunk.
"""

from pathlib import Path

import click
import numpy as np
import onnxruntime
from check_models import misfit

import gcrt


@click.command(help=__doc__)
@click.argument("path", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("pairs", metavar="OUTPUT=INPUT...", nargs=-1, required=True)
@click.option("--chunks", default=200, show_default=True)
def main(path: Path, pairs: tuple[str, ...], chunks: int) -> None:
    state = dict(pair.split("=") for pair in pairs)
    model = gcrt.load(path, state=state)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    rows = np.load(path.with_suffix(".io.npz"))["input_0"]
    feeds = {info.name: np.zeros(info.shape, info.dtype) for info in model.inputs[1:]}

    worst = 0.0
    for number in range(chunks):
        chunk = rows[number % len(rows)][None]
        feeds[model.inputs[0].name] = chunk
        expected = dict(zip(names, session.run(None, feeds)))
        feeds.update({input: expected[output] for output, input in state.items()})
        for name, got in model.run(chunk).items():
            worst = np.maximum(worst, misfit(got, expected[name], hybrid=False))
    click.echo(f"{chunks} chunks on {model.scheduler.device.name}: the worst error is {worst:.3f} of the tolerance")
    raise SystemExit(0 if worst <= 1 else 1)


if __name__ == "__main__":
    main()
