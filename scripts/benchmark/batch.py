"""A million waiting tasks: what they take, and whether they hold anything else up."""

from pathlib import Path
from statistics import median

from .backlog import LARGE_CPUS, LARGE_PER_CELL, small_job_ms
from .cluster import job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for


def million(binaries: Path, cells: int, tasks: int, with_items: bool) -> Figures:
    """The array fills every cell with tasks that do not end, leaving room for small jobs."""
    spec = job("array", tasks, cpu=LARGE_CPUS, kind="task", expected_runtime="1h")
    if with_items:
        spec["each"] = [f"input-{number}" for number in range(tasks)]
    running = cells * LARGE_PER_CELL
    with running_cluster(binaries) as cluster:
        api = cluster.api
        cluster.add_fleet(cells)
        alone = median(small_job_ms(api, "before"))

        def milliseconds(method: str, path: str, body: object = None) -> float:
            clock = Stopwatch()
            api.call(method, path, body)
            return clock.milliseconds()

        def waiting() -> int:
            try:
                return api.counts("array")["pending"]
            except OSError:
                api.close()
                return 0

        figures = {"submit_ms": milliseconds("PUT", "/v1/jobs/array", spec)}
        wait_for(lambda: api.counts("array")["running"] == running, "the cells to fill")
        if waiting() != tasks - running:
            raise BenchError(f"{waiting()} tasks wait where {tasks - running} should")
        beside = median(small_job_ms(api, "after"))
        figures |= {"small_job_ms": beside, "small_job_ratio": beside / alone}
        figures["server_mb"] = cluster.auctioneer_mb()
        figures["read_ms"] = milliseconds("GET", "/v1/jobs/array")
        changed = api.call("GET", "/v1/jobs/array?limit=0")["spec"] | {"priority": 40}
        figures["change_ms"] = milliseconds("PUT", "/v1/jobs/array", changed)

        cluster.kill_auctioneer()
        clock = Stopwatch()
        cluster.restart_auctioneer()
        wait_for(lambda: waiting() == tasks - running, "the restart", every=0.005)
        figures["restart_ms"] = clock.milliseconds()
        figures["stop_ms"] = milliseconds("POST", "/v1/jobs/array/stop")
        figures["remove_ms"] = milliseconds("DELETE", "/v1/jobs/array")
        return figures
