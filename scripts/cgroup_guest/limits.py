"""What limits do to work, under a rep that is root. The checks share the cell `host`."""

import re
from pathlib import PurePosixPath

from .guest import CGROUPS, Guest, wait_for

SPIN = "while :; do :; done"
UNITS = {"B": 1, "kB": 10**3, "KiB": 2**10, "MB": 10**6, "MiB": 2**20}


def hog(size: str) -> str:
    """Holds this much memory, since nothing reads what it writes."""
    return f"dd if=/dev/zero bs={size} count=1 | sleep 600"


def mib(size: str) -> float:
    count, unit = re.findall(r"\d+|\D+", size)
    return int(count) * UNITS[unit] / 2**20


def check_kill_at_limit(guest: Guest, cell: str) -> None:
    ended = guest.finish(f"hog-{cell}", cell, hog("32M"), memory="16MiB")
    assert ended["exit_code"] == 137, ended
    assert "out of memory" in ended["reason"] and "raise `resources.memory`" in ended["reason"]


def memory_is_a_cap_that_swap_does_not_lift(guest: Guest) -> None:
    guest.sh("insmod /brd.ko rd_nr=1 rd_size=131072 && mkswap /dev/ram0 && swapon /dev/ram0")
    check_kill_at_limit(guest, "host")
    guest.sh("swapoff /dev/ram0")
    assert 15 <= mib(guest.used("hog-host")["peak_memory"]) <= 17
    killed = guest.finish("killed", "host", "kill -9 $$")
    assert killed["reason"] == "killed by signal 9", killed


def a_shortage_on_the_cell_is_not_blamed_on_the_job(guest: Guest) -> None:
    guest.sh(f"echo 40M >$(echo {CGROUPS}/bidwell-cell-*)/memory.max")
    ended = guest.finish("victim", "host", hog("64M"), memory="256MiB")
    guest.sh(f"echo max >$(echo {CGROUPS}/bidwell-cell-*)/memory.max")
    assert "its cell ran out of memory" in ended["reason"], ended


def usage_is_shown_beside_the_reservation(guest: Guest) -> None:
    holder = guest.start("holder", "host", hog("20M"), memory="32MiB", pids=50)
    wait_for("the memory to be used", lambda: mib(guest.used("holder")["memory"]) >= 20)
    table = guest.sh("bidwell usage --cell host")
    assert re.search(r"holder +0 +host +[\d.]+/0.1 +2\d\.\dMiB/32MiB +2\d\.\dMiB +3/50", table), (
        table
    )
    assert guest.sh("bidwell exec holder -- cat /proc/self/cgroup </dev/null").endswith(
        holder["id"]
    )
    guest.stop("holder")


def cpu_is_a_weight_and_no_cap(guest: Guest) -> None:
    light = guest.start("light", "host", SPIN, cpu=0.1)
    wait_for("an idle CPU to be used", lambda: guest.used("light")["cpu"] > 0.5)
    heavy = guest.start("heavy", "host", SPIN, cpu=0.4)
    files = " ".join(guest.cgroup_of(one["pid"]) + "/cpu.stat" for one in (light, heavy))
    read = f"grep -h usage_usec {files}"
    times = list(map(int, re.findall(r"\d+", guest.sh(f"{read}; sleep 2; {read}"))))
    assert 3 < (times[3] - times[1]) / (times[2] - times[0]) < 5.3, times
    guest.stop("heavy")
    guest.stop("light")


def forks_stop_at_the_limit(guest: Guest) -> None:
    forks = "(while :; do setsid sleep 600 & done); exec sleep 600"
    cgroup = guest.cgroup_of(guest.start("forks", "host", forks, pids=12)["pid"])
    wait_for("a refused fork", lambda: guest.sh(f"cat {cgroup}/pids.events") != "max 0")
    assert 10 <= guest.used("forks")["pids"] <= 12
    # This is in the cgroup and outside the supervisor's tree.
    guest.sh(f"echo {guest.spawn('sleep 600', 'visitor')} >{cgroup}/cgroup.procs")
    guest.stop("forks")
    assert not guest.succeeds(f"test -e {cgroup}")


def check_no_escape(guest: Guest, cell: str) -> None:
    script = f"""own={CGROUPS}$(cut -d: -f3 /proc/self/cgroup)
        chmod u+w $own/memory.max
        echo max >$own/memory.max
        echo max >$own/pids.max
        echo 0 >$own/../supervisors/cgroup.procs
        mkdir $own/../mine && exit 1
        mkdir a b && echo text >a/file && ln a/file b/file && echo out >/dev/stdout &&
        grep -x 16777216 $own/memory.max && grep -x 4096 $own/pids.max &&
        grep $BIDWELL_INSTANCE /proc/self/cgroup"""
    ended = guest.finish(f"tamper-{cell}", cell, script, memory="16MiB")
    assert ended["exit_code"] == 0, guest.sh(f"bidwell logs tamper-{cell}")


def work_can_read_its_limits_and_not_change_them(guest: Guest) -> None:
    check_no_escape(guest, "host")


def a_failed_start_names_its_cause(guest: Guest) -> None:
    guest.api("auctions", {"name": "typo", "kind": "task", "command": ["pyhton"]})
    assert "`pyhton` was not found in PATH" in guest.instance("typo", "failed")["reason"]


def limits_outlast_the_rep_and_crashes_leave_no_cgroup(guest: Guest) -> None:
    late = guest.start(
        "late", "host", f"trap '{hog('32M')}' USR2; sleep 600 & wait", memory="16MiB"
    )
    # This daemon sheds every trace but its cgroup.
    daemon = "(cd /; env -i setsid /bin/sleep 601 >/dev/null 2>&1 &); exec sleep 600"
    orphan = guest.start("orphan", "host", daemon)
    guest.start("kept", "host", "exec sleep 600")
    cell = PurePosixPath(guest.cgroup_of(orphan["pid"])).parent
    supervisor = guest.parent_of(orphan["pid"])
    assert guest.cgroup_of(supervisor) == f"{cell}/supervisors"
    wait_for("the daemon", lambda: guest.succeeds("ps | grep -q 'sleep 60[1]'"))

    guest.sh("kill $host")
    guest.wait_cell("host", "away")
    guest.sh(f"kill -9 {guest.parent_of(supervisor)} {supervisor}; kill -USR2 {late['pid']}")
    wait_for("the kill", lambda: not guest.succeeds(f"test -e /proc/{late['pid']}"))
    guest.sh(f"mkdir {CGROUPS}/bidwell-cell-0-0 {cell}/00000000-0000-0000-0000-000000000001")
    guest.start_rep("host")
    assert "out of memory" in guest.instance("late", "failed")["reason"]
    guest.instance("orphan", "lost")
    assert not guest.succeeds("ps | grep -q 'sleep 60[1]'")
    assert guest.used("kept")["max_pids"] == 4096
    guest.stop("kept")
    assert guest.sh(f"ls -d {CGROUPS}/bidwell-cell-*/*/") == f"{cell}/supervisors/"
    assert not guest.succeeds(f"test -e {CGROUPS}/bidwell-cell-0-0")


CHECKS = [
    memory_is_a_cap_that_swap_does_not_lift,
    a_shortage_on_the_cell_is_not_blamed_on_the_job,
    usage_is_shown_beside_the_reservation,
    cpu_is_a_weight_and_no_cap,
    forks_stop_at_the_limit,
    work_can_read_its_limits_and_not_change_them,
    a_failed_start_names_its_cause,
    limits_outlast_the_rep_and_crashes_leave_no_cgroup,
]
