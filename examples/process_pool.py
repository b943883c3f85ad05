"""Spread inputs over worker processes, each on a GPU: python examples/process_pool.py MODEL [DEVICE...]

A DEVICE is an index or part of a name from `gcrt info`. Without any, two workers share the default device.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import gcrt

worker_model = None


def start_worker(model, devices):
    """The model arrives pickled, once for each worker, and compiles for the worker's device at its first run."""
    global worker_model
    gcrt.GCScheduler.get().default_init(devices.get())
    worker_model = model


def infer(inputs):
    return gcrt.GCScheduler.get().device.name, worker_model.run(inputs)


def blank(info):
    """Return zeros, in place of your data. A size that the file leaves open is 1."""
    return np.zeros([size if isinstance(size, int) else 1 for size in info.shape or ()], info.dtype)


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
        inputs = {info.name: blank(info) for info in model.inputs}
        for number, (device, outputs) in enumerate(pool.map(infer, [inputs] * 8)):
            print(f"input {number} on {device}: {[output.shape for output in outputs.values()]}")


if __name__ == "__main__":
    try:
        main()
    except gcrt.GCError as error:
        sys.exit(f"error: {error}")
