"""Real processes on real reps. The steps and their pauses are those of the Nomad driver."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path
from statistics import median_high

from .client import Job
from .cluster import Cluster, job, running_cluster
from .timing import BenchError, Figures, Stopwatch, wait_for

TASKS_IN_TURN = 30
BURST = 200


def shell_job(name: str, count: int, script: str, kind: str = "service") -> Job:
    return job(name, count, memory_mib=16, kind=kind, command=["/bin/sh", "-c", script])


def mark_and_sleep(marks: Path) -> str:
    return f": > {shlex.quote(str(marks))}/$$; exec sleep 999"


def wait_for_marks(marks: Path, count: int) -> None:
    wait_for(lambda: len(os.listdir(marks)) >= count, f"{count} in {marks.name}", every=0.002)


def submit_to_exec_ms(cluster: Cluster) -> list[float]:
    marks, waits = cluster.shared_folder("tasks"), []
    for number in range(TASKS_IN_TURN):
        mark = marks / f"one{number}"
        spec, clock = shell_job(mark.name, 1, f": > {shlex.quote(str(mark))}", "task"), Stopwatch()
        cluster.api.submit(spec)
        wait_for(mark.exists, "a task", every=0.001)
        waits.append(clock.milliseconds())
        time.sleep(0.3)
    return waits


def host_loss_seconds(cluster: Cluster, reps: dict[str, int]) -> float:
    marks = cluster.shared_folder("lost")
    cluster.api.submit(shell_job("lost", 1, mark_and_sleep(marks)))
    wait_for_marks(marks, 1)
    cluster.api.close()
    time.sleep(12)
    victim = cluster.api.call("GET", "/v1/jobs/lost")["instances"][0]["cell"]
    cluster.api.close()
    clock = Stopwatch()
    os.killpg(reps[victim], signal.SIGKILL)
    wait_for_marks(marks, 2)
    return clock.seconds()


def burst_seconds(cluster: Cluster) -> float:
    marks, clock = cluster.shared_folder("burst"), Stopwatch()
    cluster.api.submit(shell_job("burst", BURST, mark_and_sleep(marks)))
    wait_for_marks(marks, BURST)
    return clock.seconds()


def shell_loop_seconds(marks: Path) -> float:
    """The floor for the burst. The processes end with the cluster."""
    loop, clock = f'for _ in $(seq {BURST}); do /bin/sh -c "$1" & done', Stopwatch()
    subprocess.run(["/bin/sh", "-c", loop, "sh", mark_and_sleep(marks)], check=True)
    wait_for_marks(marks, BURST)
    return clock.seconds()


def live(binaries: Path) -> Figures:
    clock = Stopwatch()
    with running_cluster(binaries) as cluster:
        reps = {name: cluster.add_rep(name) for name in ("c0", "c1", "c2")}
        cluster.wait_ready()
        figures = {"cold_start_s": clock.seconds()}
        time.sleep(3)
        figures["idle_cluster_mb"] = cluster.own_mb()

        waits = submit_to_exec_ms(cluster)
        figures["submit_to_exec_ms.p50"] = median_high(waits)
        figures["submit_to_exec_ms.max"] = max(waits)
        figures["host_loss_to_replacement_s"] = host_loss_seconds(cluster, reps)

        before = cluster.own_mb()
        figures["burst_200_s"] = burst_seconds(cluster)
        time.sleep(5)
        figures["overhead_per_instance_mb"] = (cluster.own_mb() - before) / BURST
        figures["shell_loop_s"] = shell_loop_seconds(cluster.shared_folder("shell"))
        return figures | {"burst_to_shell_loop": figures["burst_200_s"] / figures["shell_loop_s"]}


def short_tasks(binaries: Path, tasks: int, slots: int) -> Figures:
    """One rep runs `/bin/true`, from submission to the last result; `xargs` is the floor."""
    clock = Stopwatch()
    subprocess.run(["xargs", "-n1", f"-P{slots}", "/bin/true"], input=b"x\n" * tasks, check=True)
    floor = clock.seconds()
    with running_cluster(binaries) as cluster:
        cluster.add_rep("c0", "--slots", str(slots))
        cluster.wait_ready()

        def all_succeeded() -> bool:
            counts = cluster.api.counts("short")
            if counts["failed"] or counts["lost"]:
                raise BenchError(f"some tasks did not succeed: {counts}")
            return counts["succeeded"] == tasks

        clock = Stopwatch()
        cluster.api.submit(job("short", tasks, memory_mib=16, kind="task", command=["/bin/true"]))
        wait_for(all_succeeded, "the tasks", timeout=600, every=0.05)
        seconds = clock.seconds()
        return {"seconds": seconds, "xargs_s": floor, "xargs_ratio": seconds / floor}
