"""Who is timed. Each contestant runs in a process of its own, so that no two thread pools spin at once.

A contestant is a class made from `(workload, precision, **options)`. It starts from the workload's weights.

    train(steps)    takes that many steps, and waits for them
    layers()        returns each layer's (weights, bias) on the host
    predict(rows)   returns the probabilities of the first `rows` samples, from the output layer
"""

import importlib
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec

import psutil

from purrceptron.errors import BackendError
from purrceptron.registry import backend_names, open_backend

KEPT_BYTES = 2 * 2**30  # some peers keep gigabytes after a workload, and would starve the next contestants


@dataclass(frozen=True)
class Entry:
    name: str
    path: str  # "module:Class", in this package
    precisions: tuple[str, ...] = ("float32", "float64")
    library: str = "numpy"
    options: dict = field(default_factory=dict, hash=False)
    ours: bool = False
    device: str = "cpu"
    slow_start: bool = False  # compiles for many seconds a shape, so it runs only on the named workloads
    trains: bool = True
    predicts: bool = False

    def __str__(self):
        return self.name

    def facts(self, precision):
        return {"name": self.name, "ours": self.ours, "device": self.device, "precision": precision}


EVERY_PRECISION = ("float32", "mixed", "float64")
PEERS = [
    Entry("NumPy", "by_hand:ByHand", predicts=True),
    Entry("scikit-learn", "scikit:Scikit", library="sklearn", predicts=True),
    Entry("PyTorch", "pytorch:PyTorch", EVERY_PRECISION, "torch", predicts=True),
    Entry(
        "PyTorch compiled", "pytorch:PyTorch", EVERY_PRECISION, "torch", {"compiled": True}, slow_start=True
    ),
    Entry("JAX", "jitted:Jax", EVERY_PRECISION, "jax", predicts=True),
    Entry("ONNX Runtime", "runtime:OnnxRuntime", library="onnxruntime", trains=False, predicts=True),
]


def gpu_peers():
    """Each way to run PyTorch and JAX on a card, and each again with TF32 for `mixed`."""
    torch = "pytorch_on_card:PyTorchOnCard", "torch"
    ways = {
        "PyTorch GPU": (*torch, {}),
        "PyTorch GPU graphs": (*torch, {"graphs": True}),
        "PyTorch GPU compiled": (*torch, {"compiled": True}),
        "PyTorch GPU compiled graphs": (*torch, {"compiled": True, "graphs": True}),
        "JAX GPU": ("jitted:Jax", "jax_plugins", {"device": "cuda"}),
    }
    for name, (path, library, options) in ways.items():
        peer = Entry(
            name, path, EVERY_PRECISION, library, options, device="gpu", slow_start="compiled" in options
        )
        yield peer
        yield replace(peer, name=f"{name} TF32", precisions=("mixed",), options=options | {"tf32": True})


@cache
def working_backends():
    """Each backend that runs here, with its description."""
    described = {}
    for name in backend_names():
        try:
            described[name] = open_backend(name).describe()
        except BackendError:
            continue
    return described


def entries():
    """The peers come first, so that ours know whom to race."""
    ours = [
        Entry(
            f"purrceptron {name}",
            "ours:Purrceptron",
            EVERY_PRECISION if name != "numpy" else ("float32", "float64"),
            options={"backend": name},
            ours=True,
            device="cpu" if description.startswith("CPU") else "gpu",
            predicts=True,
        )
        for name, description in working_backends().items()
    ]
    peers = [*PEERS, *gpu_peers()] if any(entry.device == "gpu" for entry in ours) else PEERS
    return [peer for peer in peers if find_spec(peer.library)] + ours


class Remotes:
    """Keeps processes between benchmarks, since their imports take seconds."""

    def __init__(self):
        self._idle = defaultdict(list)

    @contextmanager
    def lend(self, entry):
        # A process keeps the card memory that it has used, so a library's GPU peers share one.
        idle = self._idle[entry.library if entry.device == "gpu" and not entry.ours else entry.name]
        remote = idle.pop() if idle else Remote()
        try:
            yield remote
        finally:
            remote.leave()
            idle.append(remote)

    def close(self):
        for idle in self._idle.values():
            for remote in idle:
                remote.close()


class Remote:
    """A process that holds one contestant at a time."""

    def __init__(self):
        self._process = _start()

    def enter(self, entry, workload, precision, **options):
        self._process.submit(_enter, entry.path, workload, precision, entry.options | options).result()

    def call(self, method, *arguments):
        return self._process.submit(_call, method, arguments).result()

    def repeat(self, times, method, *arguments):
        """Return the seconds that these calls took."""
        return self._process.submit(_repeat, times, method, arguments).result()

    def leave(self):
        if self._process.submit(_leave).result() > KEPT_BYTES:
            self.close()
            self._process = _start()

    def close(self):
        self._process.shutdown()


_held = {}


def _start():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _enter(path, workload, precision, options):
    module, name = path.split(":")
    kind = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    _held["contestant"] = kind(workload, precision, **options)


def _leave():
    """Return the memory that the process keeps."""
    _held.clear()
    return psutil.Process().memory_info().rss


def _call(method, arguments):
    return getattr(_held["contestant"], method)(*arguments)


def _repeat(times, method, arguments):
    call, started = getattr(_held["contestant"], method), time.perf_counter()
    for _ in range(times):
        call(*arguments)
    return time.perf_counter() - started
