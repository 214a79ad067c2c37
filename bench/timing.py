"""Rounds of work. A machine's speed drifts over minutes, so those that are compared take turns."""

import time
from dataclasses import dataclass, field
from statistics import median

IDLE_SECONDS = 0.15  # until the last contestant's threads have stopped spinning


@dataclass
class Runner:
    """`work(count)` does `count` times `units` of work. A round lasts about `round_seconds`, or one call."""

    work: object
    round_seconds: float
    units: float = 1
    count: int = 1
    times: list = field(default_factory=list)

    def pace(self):
        time.sleep(IDLE_SECONDS)
        while self.round_seconds and (seconds := self._timed_round()) < self.round_seconds / 2:
            self.count = int(self.count * min(self.round_seconds / seconds, 20))

    def round(self):
        self.work(self.count)

    def take_turn(self):
        time.sleep(IDLE_SECONDS)
        self.times.append(self.per_unit(self._timed_round()))

    def per_unit(self, seconds):
        return seconds / self.count / self.units

    @property
    def seconds(self):
        return median(self.times)

    def _timed_round(self):
        started = time.perf_counter()
        self.round()
        return time.perf_counter() - started
