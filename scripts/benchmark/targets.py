"""What a figure is held against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Times:
    """So many times better than the better peer."""

    factor: float

    def is_met(self, _figure: float, advantage: float | None) -> bool | None:
        return None if advantage is None else advantage >= self.factor

    def __str__(self) -> str:
        return f"{self.factor:g}×"


@dataclass(frozen=True)
class AtMost:
    limit: float

    def is_met(self, figure: float, _advantage: float | None) -> bool | None:
        return figure <= self.limit

    def __str__(self) -> str:
        return f"≤ {self.limit:g}"


@dataclass(frozen=True)
class AtLeast:
    limit: float

    def is_met(self, figure: float, _advantage: float | None) -> bool | None:
        return figure >= self.limit

    def __str__(self) -> str:
        return f"≥ {self.limit:g}"


Target = Times | AtMost | AtLeast


@dataclass(frozen=True)
class Measure:
    """A row of the report."""

    key: str
    label: str
    unit: str = ""
    must: Target | None = None
    aim: Target | None = None

    def advantage(self, ours: float, peers: list[float]) -> float | None:
        """How many times better `ours` is than the better peer. Only a rate is better higher."""
        if not peers or min(ours, *peers) <= 0:
            return None
        return ours / max(peers) if self.unit == "/s" else min(peers) / ours
