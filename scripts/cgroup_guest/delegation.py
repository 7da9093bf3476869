"""Where a rep may make its cgroups, and what it says when it may not."""

import shlex

from .guest import CGROUPS, Guest, rep_command, wait_for
from .image import SYSTEMD
from .limits import check_kill_at_limit, check_no_escape

AS_OPS = "exec su ops -c 'exec {}'"


def enter(name: str) -> str:
    return f"mkdir -p {CGROUPS}/{name}; echo $$ >{CGROUPS}/{name}/cgroup.procs"


def check_refusal(guest: Guest, cell: str, cause: str) -> None:
    attributes = guest.wait_cell(cell)
    assert attributes["limits"] == "not-enforced", attributes
    assert cause in attributes["limits-cause"], attributes


def a_user_enforces_limits_in_a_delegated_cgroup(guest: Guest) -> None:
    give = f"cd {CGROUPS}/ops; chown ops . cgroup.procs cgroup.subtree_control cgroup.threads; cd /"
    rep = guest.start_rep("ops", wrapper=f"{enter('ops')}; {give}; {AS_OPS}")
    assert guest.wait_cell("ops")["limits"] == "enforced"
    assert guest.cgroup_of(rep) == f"{CGROUPS}/ops/bidwell-main"
    check_kill_at_limit(guest, "ops")
    check_no_escape(guest, "ops")


def a_container_enforces_limits_in_its_own_namespace(guest: Guest) -> None:
    remount = f"umount {CGROUPS}; mount -t cgroup2 cgroup2 {CGROUPS}"
    # The shell stays, as a container's first process does.
    inside = f"exec /usr/bin/unshare --cgroup --mount sh -c '{remount}; {{}}; exit'"
    guest.start_rep("boxed", wrapper=f"{enter('box')}; {inside}")
    assert guest.wait_cell("boxed")["limits"] == "enforced"
    guest.sh(f"test -d {CGROUPS}/box/bidwell-cell-*/supervisors")
    check_kill_at_limit(guest, "boxed")


def a_cell_that_cannot_enforce_limits_says_why(guest: Guest) -> None:
    guest.start_rep("plain", wrapper=AS_OPS)
    guest.start_rep("guest", wrapper=f"{enter('shared')}; {{}}; exit")
    guest.start_rep("bare", f"--cgroup {CGROUPS}/shared/bare", f"{enter('shared')}; exec {{}}")
    check_refusal(guest, "plain", "Permission denied")
    check_refusal(guest, "guest", "with other processes")
    check_refusal(guest, "bare", "has no cpu controller")
    assert "Limits are not enforced on plain: cannot manage" in guest.sh("bidwell cells")
    guest.sh("grep 'limits for processes are not enforced' /tmp/plain.log")


def under_systemd_stopping_the_rep_leaves_work_running(guest: Guest) -> None:
    work = f"{CGROUPS}/system.slice/bidwell-work.service"
    units = {
        "shell": "ExecStart=/serve\nPassEnvironment=BIDWELL_URL BIDWELL_TOKEN",
        "bidwell-work": "ExecStart=/bin/sleep infinity\nDelegate=yes",
        "unit": f"ExecStart={rep_command('unit', f'--cgroup {work}')}",
        "own": f"ExecStart={rep_command('own')}\nDelegate=yes",
        "undelegated": f"ExecStart={rep_command('undelegated')}",
    }
    for name, service in units.items():
        text = f"[Unit]\nDefaultDependencies=no\n[Service]\n{service}\n".replace("\n", "\\n")
        guest.sh(f"printf {shlex.quote(text)} >/etc/systemd/system/{name}.service")
    # The guest's shell is process 1. systemd takes its place, and starts another.
    guest.sh(f"exec {SYSTEMD} --system --unit=shell.service --log-target=kmsg --show-status=no")
    guest.sh("systemctl start bidwell-work && systemctl start unit own undelegated")
    check_refusal(guest, "undelegated", "Delegate=yes")
    assert guest.wait_cell("own")["limits"] == "enforced"
    assert guest.wait_cell("unit")["limits"] == "enforced"

    pid = guest.start("survivor", "unit", "exec sleep 600")["pid"]
    cgroup = guest.cgroup_of(pid)
    guest.sh("systemctl stop unit && systemctl daemon-reload")
    guest.wait_cell("unit", "away")
    guest.sh("systemctl start unit")
    guest.wait_cell("unit")
    check_kill_at_limit(guest, "unit")
    assert cgroup.startswith(work) and guest.cgroup_of(pid) == cgroup
    assert wait_for("a measurement", lambda: guest.used("survivor"))["pids"] == 1


CHECKS = [
    a_user_enforces_limits_in_a_delegated_cgroup,
    a_container_enforces_limits_in_its_own_namespace,
    a_cell_that_cannot_enforce_limits_says_why,
    under_systemd_stopping_the_rep_leaves_work_running,
]
