"""A long stream of tasks: is finished work collected, so that memory and disk stay flat?"""

import random
from pathlib import Path

from . import processes
from .client import Client
from .cluster import job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for


def finish(api: Client, name: str, count: int) -> None:
    api.submit(job(name, count, memory_mib=16, kind="task", expected_runtime="10ms"))
    wait_for(lambda: api.counts(name)["succeeded"] == count, f"{name} succeeding", 300)


def churn(binaries: Path, cells: int, tasks: int, smallest: int, largest: int) -> Figures:
    """Jobs run one after another. Sizes are sampled after each, and no job is ever removed."""
    draw = random.Random(1).randint
    early: list[Figures] = []
    late: list[Figures] = []
    with running_cluster(binaries) as cluster:
        fleet = cluster.add_fleet(cells)
        done, clock = 0, Stopwatch()
        while done < tasks:
            count = min(draw(smallest, largest), tasks - done)
            finish(cluster.api, f"from{done}", count)
            done += count
            sizes = {
                "server": cluster.auctioneer_mb(),
                "fleet": processes.pss_mb([fleet]),
                "store": cluster.store_mb(),
            }
            (late if done * 3 > tasks * 2 else early).append(sizes)
        figures = {"per_second": tasks / clock.seconds()}
    if not early:
        raise BenchError("the jobs are too large to sample between them")
    for key in early[0]:
        before, peak = (max(sample[key] for sample in part) for part in (early, late))
        figures |= {f"{key}_mb": peak, f"{key}_growth": peak / before}
    return figures
