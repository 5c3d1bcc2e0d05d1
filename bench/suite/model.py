"""What a row is: cases that run side by side, and targets that compare them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .metrics import METRICS, Figures, number
from .trial import Trial
from .variants import Variant

Workload = Callable[[Trial], Figures]
Hosts = Literal["one", "modelled", "two"]

GROUPS = {
    "speed": "Same host, one process per core",
    "series": "A series of connections",
    "threads": "A thread for each connection, as in a JVM, on shared memory",
    "model-threads": "The same on the device model: CPU without the fabric's, and not an adapter's",
    "hadoop": "HDFS and Spark, with more busy threads than cores",
    "harm": "Where Shunt could do harm",
    "sweep": "By message size and by connections",
    "scale": "Many connections, and instructions",
    "model": "Counts on the device model",
    "verbs": "Two hosts with RDMA",
    "apps": "Applications between two hosts with RDMA",
    "cluster": "HDFS between two real hosts with RDMA",
    "churn": "Churn",
}
GROUPS_ON_REQUEST = ("apps", "cluster", "churn")


@dataclass(frozen=True)
class Case:
    variant: Variant
    workload: Workload
    x: int | None = None  # a size or a count, in a row that varies it

    @property
    def name(self) -> str:
        return self.variant.name if self.x is None else f"{self.variant.name}@{self.x}"


@dataclass(frozen=True)
class Target:
    """Bounds a case's figure, or its ratio to the same figure of a baseline case."""

    metric: str
    relation: Literal["≥", "≤", "<"]
    bound: float
    baseline: str | None = None
    case: str = "shunt"
    is_excess: bool = False  # the bound is on the difference, not on the ratio

    @property
    def inverted(self) -> bool:
        """At least 12 times, said of a latency, means 12 times lower."""
        return self.relation == "≥" and not METRICS[self.metric].higher_is_better

    def ratio(self, figure: float, baseline: float) -> float:
        if self.is_excess:
            return figure - baseline
        above, below = (baseline, figure) if self.inverted else (figure, baseline)
        return above / below if below else float("inf")

    def holds(self, value: float) -> bool:
        compare = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}[self.relation]
        return bool(compare(value, self.bound))

    def write(self, value: float) -> str:
        if self.baseline is None:
            return METRICS[self.metric].write(value)
        if self.is_excess:
            return f"{value:+.2f}"
        text = "∞" if value == float("inf") else number(value)
        return f"{text}× lower" if self.inverted else f"{text}×"


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    title: str
    metric: str
    cases: tuple[Case, ...]
    targets: tuple[Target, ...] = ()
    counts: tuple[str, ...] = ()  # further figures, for a table of their own
    axis: Literal["message size", "connection size", "connections", "requests"] | None = None
    charted: bool = False
    relative: bool = False  # its chart shows ratios to the first variant
    hosts: Hosts = "one"
    once: bool = False  # it counts rather than times, so repeats would add nothing
    length: float = 1  # of a sample, as a share of --seconds
