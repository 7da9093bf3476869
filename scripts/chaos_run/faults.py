"""A seeded schedule of faults, and carrying it out."""

import enum
import random
import signal
from dataclasses import dataclass

from .cluster import Cluster
from .network import Block

# From a blink to past both the cell time-out and the tasks' grace.
DURATIONS_S = (0.2, 0.5, 1.0, 2.0, 3.5, 5.0, 9.0)
# The auctioneer's faults are shorter, since they halt everything else.
AUCTIONEER_DURATIONS_S = (0.0, 0.2, 1.0, 2.0, 5.0)
MEAN_GAP_S = 1.5


class Kind(enum.Enum):
    KILL_AUCTIONEER = "auctioneer killed"
    PAUSE_AUCTIONEER = "auctioneer paused"
    KILL_REP = "rep killed"
    PAUSE_REP = "rep paused"
    CUT_REP = "rep cut off"
    CUT_ALL = "all reps cut off"
    DROP_FROM_REP = "packets from a rep dropped"
    DROP_TO_REP = "packets to a rep dropped"
    DROP_REPORTS = "a rep's reports dropped"
    DROP_CALLS = "calls to a rep dropped"


ON_AUCTIONEER = (Kind.KILL_AUCTIONEER, Kind.PAUSE_AUCTIONEER)
ON_REP = (Kind.KILL_REP, Kind.PAUSE_REP)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    rep: int
    start: float
    end: float

    def victim(self) -> str | None:
        """The daemon that it signals."""
        if self.kind in ON_AUCTIONEER:
            return "auctioneer"
        return f"rep{self.rep}" if self.kind in ON_REP else None

    def __str__(self) -> str:
        where = "" if self.kind in (*ON_AUCTIONEER, Kind.CUT_ALL) else f" (rep{self.rep})"
        return f"{self.kind.value}{where} for {self.end - self.start:.1f} s"


def schedule(draw: random.Random, seconds: float, reps: int) -> list[Fault]:
    """Kinds are dealt from a shuffled deck, so that even a short run has each. Faults overlap."""
    count = max(len(Kind), round(seconds / MEAN_GAP_S))
    deck: list[Kind] = []
    faults: list[Fault] = []
    for wanted in sorted(draw.uniform(0, seconds) for _ in range(count)):
        deck = deck or draw.sample(list(Kind), len(Kind))
        kind, rep = deck.pop(), draw.randrange(reps)
        duration = draw.choice(AUCTIONEER_DURATIONS_S if kind in ON_AUCTIONEER else DURATIONS_S)
        victim = Fault(kind, rep, 0, 0).victim()
        # A daemon that is dead or paused cannot be killed or paused again.
        busy = (one.end + 0.05 for one in faults if victim and one.victim() == victim)
        start = max([wanted, *busy])
        faults.append(Fault(kind, rep, start, start + duration))
    return faults


def apply(cluster: Cluster, fault: Fault, begins: bool) -> None:
    hub, rep = cluster.auctioneer.host, cluster.reps[fault.rep].host
    daemon = cluster.auctioneer if fault.kind in ON_AUCTIONEER else cluster.reps[fault.rep]
    match fault.kind:
        case Kind.KILL_AUCTIONEER | Kind.KILL_REP:
            return daemon.send(signal.SIGKILL) if begins else daemon.start()
        case Kind.PAUSE_AUCTIONEER | Kind.PAUSE_REP:
            return daemon.send(signal.SIGSTOP if begins else signal.SIGCONT)
        case Kind.CUT_REP:
            blocks = [Block(hub, rep), Block(rep, hub)]
        case Kind.CUT_ALL:
            hosts = [one.host for one in cluster.reps]
            blocks = [Block(hub, host) for host in hosts] + [Block(host, hub) for host in hosts]
        case Kind.DROP_FROM_REP:
            blocks = [Block(rep, hub)]
        case Kind.DROP_TO_REP:
            blocks = [Block(hub, rep)]
        case Kind.DROP_REPORTS:
            blocks = [Block(rep, hub, only_calls=True)]
        case Kind.DROP_CALLS:
            blocks = [Block(hub, rep, only_calls=True)]
    cluster.set_blocks(blocks, in_force=begins)
