"""Spread inputs over worker processes, each on a GPU: python examples/process_pool.py MODEL [DEVICE...]

A DEVICE is an index or part of a name from `gcrt info`. Without any, two workers share the default device.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import gcrt
from gcrt.importers.files import sample_inputs

worker_model = None


def start_worker(model, devices):
    """The model arrives pickled, once for each worker, and compiles for the worker's device at its first run."""
    global worker_model
    gcrt.GCScheduler.get().default_init(devices.get())
    worker_model = model


def infer(inputs):
    return gcrt.GCScheduler.get().device.name, worker_model.run(inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("model")
    parser.add_argument("devices", nargs="*", default=[None, None])
    arguments = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")  # GL drivers do not survive fork
    devices = spawn.SimpleQueue()
    for device in arguments.devices:
        devices.put(device)
    with (
        gcrt.load(arguments.model) as model,
        ProcessPoolExecutor(len(arguments.devices), spawn, start_worker, (model, devices)) as pool,
    ):
        for number, (device, outputs) in enumerate(pool.map(infer, [sample_inputs(model.inputs)] * 8)):
            print(f"input {number} on {device}: {[output.shape for output in outputs.values()]}")


if __name__ == "__main__":
    main()
