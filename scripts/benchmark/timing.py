"""Waiting for a condition, and timing it."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Named results of one run of one workload.
Figures = dict[str, float]


class BenchError(Exception):
    """A workload could not be measured."""


def wait_for(probe: Callable[[], T], what: str, timeout: float = 120, every: float = 0.02) -> T:
    """Return the first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise BenchError(f"{what}: not within {timeout} s")
        time.sleep(every)
    return value


class Stopwatch:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def milliseconds(self) -> float:
        return self.seconds() * 1000
