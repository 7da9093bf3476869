"""Updates, rollbacks and drains: the requests that they lose, and the time that a step takes."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from .client import Client, Job
from .cluster import job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for
from .traffic import Visitor, start_traefik, steady_requests

# Acts on a running job, and returns the version that must serve afterwards.
Change = Callable[[Client, Job], str]

CELLS = 3
# A poll and a throttle of Traefik's, in which a route to a stopped instance would show.
AFTERMATH_S = 8
SERVER = (Path(__file__).parent / "web_server.py").read_text()


def web(count: int, version: str, status: int = 200) -> Job:
    return job(
        "web",
        count,
        command=["python3", "-c", SERVER, version, str(status)],
        ports={"http": "any"},
        health={"http": "/"},
        tags=["traefik.enable=true"],
    )


def is_settled(api: Client, spec: Job) -> bool:
    """Whether the job has this command, and nothing but its instances is left."""
    status = api.call("GET", f"/v1/jobs/{spec['name']}?limit=0")
    counts = status["counts"]
    return bool(
        status["spec"]["command"] == spec["command"]
        and counts["running"] == spec["count"]
        and not any([status["updating"], counts["pending"], counts["starting"], counts["stopping"]])
    )


def update(api: Client, old: Job) -> str:
    api.submit(new := web(old["count"], "new"))
    wait_for(lambda: is_settled(api, new), "the update", 600, every=0.1)
    return "new"


def failed_update(api: Client, old: Job) -> str:
    """The new version listens, and answers everything with an error."""
    api.submit(web(old["count"], "broken", 500) | {"update": {"deadline": "10s"}})
    wait_for(lambda: is_settled(api, old), "the rollback", 600, every=0.1)
    return "old"


def drain(api: Client, old: Job) -> str:
    cell = next(api.items("/v1/discovery/web"))["cell"]
    api.call("POST", f"/v1/cells/{cell}/drain")

    def is_drained() -> bool:
        return any(
            (one["name"], one["state"]) == (cell, "drained") for one in api.items("/v1/cells")
        )

    wait_for(lambda: is_drained() and is_settled(api, old), "the drain", 600, every=0.1)
    return "old"


def wait_routed(port: int, version: str, count: int) -> None:
    """Until Traefik spreads requests over exactly `count` instances, all of this version."""

    def is_routed() -> bool:
        visitor = Visitor(port, "web")
        for _ in range(2 * count):
            visitor.visit()
        versions = [body.split()[0] for body in visitor.served]
        return not visitor.lost and versions == [version] * count

    wait_for(is_routed, f"Traefik routing to {count} instances of {version}", 60, every=0.25)


def under_load(binaries: Path, count: int, change: Change) -> Figures:
    with running_cluster(binaries) as cluster:
        for number in range(CELLS):
            # Cells on one host must not choose the same port.
            first = 21_000 + number * 1000
            cluster.add_rep(f"c{number}", "--ports", f"{first}-{first + 999}")
        cluster.wait_ready()
        cluster.api.submit(old := web(count, "old"))
        port = start_traefik(cluster)
        wait_routed(port, "old", count)
        cluster.api.close()
        with steady_requests(port, "web") as visitors:
            clock = Stopwatch()
            version = change(cluster.api, old)
            seconds = clock.seconds()
            time.sleep(AFTERMATH_S)
        wait_routed(port, version, count)
    lost = sum((visitor.lost for visitor in visitors), Counter[str]())
    if lost:
        print(f"  lost: {dict(lost)}", file=sys.stderr)
    served = sum(visitor.served.total() for visitor in visitors)
    return {"seconds": seconds, "requests": served + lost.total(), "lost": lost.total()}


def steps(binaries: Path, cells: int, count: int) -> Figures:
    """Simulated instances start and stop at once, so all the time is Bidwell's own."""
    old = job("web", count, update={"parallel": 1, "min_ready": "0s"})
    new = old | {"command": ["true", "again"]}
    with running_cluster(binaries) as cluster:
        api = cluster.api
        cluster.add_fleet(cells)
        api.submit(old)
        api.wait_running(old)
        before = {one["id"] for one in api.items("/v1/discovery/web")}
        clock = Stopwatch()
        api.submit(new)
        wait_for(lambda: is_settled(api, new), "the update", 600)
        figures = {"seconds": clock.seconds(), "step_ms": clock.milliseconds() / count}
        if len({one["id"] for one in api.items("/v1/discovery/web")} - before) != count:
            raise BenchError("the update did not replace every instance")
        return figures
