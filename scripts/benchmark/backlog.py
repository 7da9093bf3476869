"""A full cluster with a long queue: does it still take small jobs, answer, and refill?"""

from pathlib import Path
from statistics import median

from .client import Client
from .cluster import job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for

# Ten large instances fill a cell of 32 CPUs, and leave room only for small jobs.
LARGE_CPUS = 3
LARGE_PER_CELL = 10
SAMPLES = 30


def small_job_ms(api: Client, prefix: str) -> list[float]:
    waits = []
    for number in range(SAMPLES):
        spec, clock = job(f"{prefix}{number}", 1, memory_mib=16), Stopwatch()
        api.submit(spec)
        api.wait_running(spec, every=0.001)
        waits.append(clock.milliseconds())
    return waits


def read_ms(api: Client, path: str) -> list[float]:
    waits = []
    for _ in range(SAMPLES):
        clock = Stopwatch()
        api.call("GET", path)
        waits.append(clock.milliseconds())
    return waits


def queue_count(api: Client, state: str) -> int:
    queued = (one for one in api.items("/v1/jobs") if one["name"].startswith("queued"))
    return sum(one["counts"][state] for one in queued)


def backlog(binaries: Path, cells: int, jobs: int, count: int) -> Figures:
    """`jobs` of `count` lots wait. Removing one job then frees room for one lot on each cell."""
    fillers = [job(f"filler{n}", cells, cpu=LARGE_CPUS) for n in range(LARGE_PER_CELL)]
    queued = [job(f"queued{n}", count, memory_mib=256 + n, cpu=LARGE_CPUS) for n in range(jobs)]
    with running_cluster(binaries) as cluster:
        api = cluster.api
        cluster.add_fleet(cells)
        for spec in fillers:
            api.submit(spec)
        api.wait_all_running(fillers)
        without_queue = small_job_ms(api, "before")

        clock = Stopwatch()
        for spec in queued:
            api.submit(spec)
        queueing = clock.seconds()
        if (pending := queue_count(api, "pending")) != jobs * count:
            raise BenchError(f"{pending} lots wait where {jobs * count} should")
        with_queue = small_job_ms(api, "after")
        job_reads, list_reads = read_ms(api, "/v1/jobs/queued0"), read_ms(api, "/v1/jobs?limit=100")

        clock = Stopwatch()
        api.call("DELETE", "/v1/jobs/filler0")
        wait_for(lambda: queue_count(api, "running") >= cells, "the refill")
        return {
            "refill_s": clock.seconds(),
            "queueing_s": queueing,
            "small_job_no_queue_ms": median(without_queue),
            "small_job_ms": median(with_queue),
            "small_job_max_ms": max(with_queue),
            "job_read_ms": median(job_reads),
            "list_read_ms": median(list_reads),
            "server_mb": cluster.auctioneer_mb(),
        }
