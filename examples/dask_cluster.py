"""Run a model on many inputs with the workers of a Dask cluster, each on its own machine's GPU.

\b
    pip install -e ".[examples]"
    python examples/dask_cluster.py MODEL INPUTS.npy RESULTS.npz

MODEL has one input, and INPUTS.npy stacks the arrays for it along a new first axis. RESULTS.npz stacks each output
alike. Without --scheduler, two worker processes start on this machine.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click
import numpy as np
from dask.distributed import Client, LocalCluster, Worker, WorkerPlugin, get_worker

import gcrt


class ModelPlugin(WorkerPlugin):
    """A plugin that gives one copy of a model to each worker, including those that join or restart later.

    A model that is an argument of each task would be unpickled, and so compiled, again and again.
    """

    def __init__(self, model: gcrt.Model) -> None:
        self.model = model
        self.name = f"gcrt-{uuid.uuid4()}"  # a plugin replaces any of its name, and others may share the cluster

    def teardown(self, worker: Worker) -> None:
        self.model.close()


def infer(x: np.ndarray, plugin_name: str) -> dict[str, np.ndarray]:
    """Run the worker's own model. The first task on each worker compiles it."""
    return get_worker().plugins[plugin_name].model.run(x)


def run_on_cluster(client: Client, model: gcrt.Model, inputs: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Return the model's results for each input, in order."""
    plugin = ModelPlugin(model)
    client.register_plugin(plugin)
    try:
        return client.gather(client.map(infer, list(inputs), plugin_name=plugin.name, pure=False))
    finally:
        client.unregister_worker_plugin(plugin.name)


@contextmanager
def local_client() -> Iterator[Client]:
    """Start two worker processes that only this machine can reach, with no dashboard."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,  # threads would only take turns on the worker's one GL context
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or its health check would still take port 8787
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@click.command(help=__doc__)
@click.argument("model_file", metavar="MODEL", type=click.Path(exists=True, dir_okay=False))
@click.argument("inputs_file", metavar="INPUTS.npy", type=click.Path(exists=True, dir_okay=False))
@click.argument("results_file", metavar="RESULTS.npz", type=click.File("wb", lazy=True, atomic=True))
@click.option("--scheduler", metavar="ADDRESS", help="The scheduler of a cluster that is running already.")
def main(model_file: str, inputs_file: str, results_file: BinaryIO, scheduler: str | None) -> None:
    inputs = np.load(inputs_file)
    try:
        with gcrt.load(model_file) as model, Client(scheduler) if scheduler else local_client() as client:
            results = run_on_cluster(client, model, inputs)
    except gcrt.GCError as error:
        raise click.ClickException(str(error)) from None
    stacked = {output.name: np.stack([result[output.name] for result in results]) for output in model.outputs}
    np.savez(results_file, **stacked)
    click.echo(f"{len(results)} results are in {results_file.name}")


if __name__ == "__main__":
    main()
