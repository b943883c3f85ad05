"""examples/dask_cluster.py on a real cluster of two worker processes."""

import runpy
import shutil
import uuid
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from dask.distributed import get_worker

import gcrt

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "dask_cluster.py"))
INPUTS = np.random.default_rng(0).random((8, 1, 1, 8, 8), np.float32)


def test_a_cluster_gives_onnxruntimes_results(digits, tmp_path):
    """This is one test, as starting the cluster takes most of its time."""
    session = onnxruntime.InferenceSession(digits / "model.onnx")
    want = np.stack([session.run(None, {"x": x})[0] for x in INPUTS])

    # The weights are in a file of their own, which is gone before any worker could read it.
    (folder := tmp_path / "model").mkdir()
    onnx.save(onnx.load(digits / "model.onnx"), folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    model = gcrt.load(folder / "model.onnx")
    assert model.weight_files
    shutil.rmtree(folder)

    plugin = EXAMPLE["ModelPlugin"](model)
    infer, name = EXAMPLE["infer"], plugin.name

    def run_and_mark(x):
        """Return the scores, and a mark that is the same only for the same unpickled copy of the model."""
        copy = get_worker().plugins[name].model
        return infer(x, name)["scores"], vars(copy).setdefault("mark", uuid.uuid4())

    with model, EXAMPLE["local_client"]() as client:
        client.register_plugin(plugin)
        workers = list(client.nthreads())
        assert len(workers) == 2
        for worker in workers:
            scores, marks = zip(*client.gather(client.map(run_and_mark, list(INPUTS), workers=[worker], pure=False)))
            np.testing.assert_allclose(scores, want, atol=1e-5)
            assert len(set(marks)) == 1

        with pytest.raises(gcrt.InvalidArgumentError, match="takes the shape"):
            EXAMPLE["run_on_cluster"](client, model, np.zeros((1, 3)))

        np.save(tmp_path / "inputs.npy", INPUTS)
        files = [digits / "model.onnx", tmp_path / "inputs.npy", tmp_path / "results.npz"]
        done = CliRunner().invoke(EXAMPLE["main"], [*map(str, files), "--scheduler", client.scheduler.address])
        assert done.exit_code == 0, done.output
        with np.load(tmp_path / "results.npz") as results:
            np.testing.assert_allclose(results["scores"], want, atol=1e-5)
        left = client.run(lambda dask_worker: [key for key in dask_worker.plugins if key.startswith("gcrt")])
        assert list(left.values()) == [[name], [name]]  # the two runs took their own plugins away, and no other
