"""A container's start, beside `docker run` of the same image. Needs Docker and busybox-static."""

import contextlib
import io
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .cluster import Cluster, job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for

TURNS = 15
COMMAND = ["/busybox", "echo", "started"]


@contextlib.contextmanager
def busybox_image() -> Iterator[str]:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add("/bin/busybox", "busybox")
    made = subprocess.check_output(["docker", "import", "-"], input=archive.getvalue())
    image = made.decode().strip()
    try:
        yield image
    finally:
        # An interrupted run leaves the container that it was waiting for.
        listing = ["docker", "ps", "--all", "--quiet", "--filter", f"ancestor={image}"]
        for left in subprocess.check_output(listing, text=True).split():
            subprocess.run(["docker", "rm", "--force", left], stdout=subprocess.DEVNULL)
        subprocess.run(["docker", "rmi", "--force", image], stdout=subprocess.DEVNULL)


def docker_run_ms(image: str) -> float:
    argv, clock = ["docker", "run", "--rm", image, *COMMAND], Stopwatch()
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as docker:
        if not (docker.stdout and docker.stdout.readline()):
            raise BenchError("`docker run` printed nothing")
        return clock.milliseconds()


def bidwell_ms(cluster: Cluster, name: str, image: str) -> float:
    """Until the output is in the cell's log. Asking the API would compete for the cores."""
    logs = cluster.logs_folder("c0")
    earlier, clock = set(logs.iterdir()), Stopwatch()
    cluster.api.submit(job(name, 1, kind="task", image=image, command=COMMAND))
    wait_for(
        lambda: any(log.stat().st_size for log in set(logs.iterdir()) - earlier),
        "a container's output",
        every=0.002,
    )
    waited = clock.milliseconds()
    wait_for(lambda: cluster.api.counts(name)["succeeded"], "a container's end")
    return waited


def containers(binaries: Path) -> Figures:
    """The two take turns, and each waits until the other's container is removed."""
    with busybox_image() as image, running_cluster(binaries) as cluster:
        cluster.add_rep("c0")
        cluster.wait_ready()
        turns = [(docker_run_ms(image), bidwell_ms(cluster, f"t{n}", image)) for n in range(TURNS)]
    theirs, ours = map(median, zip(*turns, strict=True))
    return {"first_output_ms": ours, "docker_run_ms": theirs, "docker_ratio": ours / theirs}
