"""The shim's streams, events and graphs. Work runs as late as CUDA allows, so that a missing wait shows."""

from collections import deque

from tests.gpu.shim.compiler import ShimError


class Stream:
    def __init__(self, shim, non_blocking=False):
        self.ptr, self._shim, self._non_blocking = id(self), shim, non_blocking
        self._waiting, self.submitted = deque(), 0
        self._captured = None
        shim.streams[self.ptr] = self

    def __enter__(self):
        self._shim.thread.streams.append(self)

    def __exit__(self, *_):
        self._shim.thread.streams.pop()

    def enqueue(self, run, memory=()):
        """`memory` holds weak references to what `run` reaches by bare address."""
        if self._captured is not None:
            self._captured.append((run, memory))
            return
        alive = [each() for each in memory]  # cudaFree waits for work that is under way
        if None in alive:
            raise ShimError("a graph uses memory that has been freed")
        self._waiting.append((run, alive))
        self.submitted += 1

    def run_until(self, count):
        with self._shim.lock:
            while self.submitted - len(self._waiting) < count:
                run, _alive = self._waiting.popleft()
                if self._shim.computes:
                    run()

    def synchronize(self):
        self._shim.refuse_under_capture("a wait for the card")
        self._shim.counts["waits"] += 1
        self.run_until(self.submitted)

    def wait_event(self, event):
        self._shim.refuse_under_capture("a wait for an event from outside")
        self.enqueue(event.reach)

    def begin_capture(self):
        self._shim.refuse_under_capture("another capture")
        if not self._non_blocking:
            raise ShimError("a capture needs a non-blocking stream")
        self._captured, self._shim.thread.capturing = [], True

    def end_capture(self):
        nodes, self._captured, self._shim.thread.capturing = self._captured, None, False
        return Graph(self._shim, nodes)


class Event:
    def __init__(self, shim, disable_timing=False):
        self._shim, self.reach = shim, lambda: None

    def record(self, stream):
        count = stream.submitted
        self.reach = lambda: stream.run_until(count)

    def synchronize(self):
        self._shim.refuse_under_capture("a wait for an event")
        self.reach()


class Graph:
    def __init__(self, shim, nodes):
        self._shim, self._nodes = shim, nodes

    def launch(self, stream):
        self._shim.counts["graphs"] += 1
        for node in self._nodes:
            stream.enqueue(*node)
