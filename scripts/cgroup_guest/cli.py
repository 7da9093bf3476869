"""Boots the guest and runs the checks in order, up to the first that fails."""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

from . import delegation, limits
from .guest import Guest
from .image import build_root, fetch_kernel

TARGET = Path(__file__).resolve().parents[2] / "target"


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Check the limits of processes in a qemu guest. It needs Debian on x86-64 with "
        "qemu-system-x86, busybox-static, binutils and systemd, and neither root nor KVM."
    )
    parser.add_argument("--bin-dir", type=Path, default=TARGET / "debug")
    bin_dir = parser.parse_args().bin_dir.resolve()
    kernel = fetch_kernel(TARGET / "guest-kernel")
    with tempfile.TemporaryDirectory() as scratch:
        root, console = build_root(Path(scratch), bin_dir, kernel), Path(scratch, "console")
        guest = Guest(next(kernel.glob("boot/vmlinuz*")), root, console)
        with contextlib.closing(guest):
            try:
                run_checks(guest)
            except Exception:
                print(console.read_text(errors="replace")[-3000:])
                with contextlib.suppress(OSError, EOFError):
                    print(guest.attempt("tail /tmp/*.log")[1])
                raise
    return 0


def run_checks(guest: Guest) -> None:
    guest.reply()
    guest.start_auctioneer()
    guest.sh(f"host={guest.start_rep('host')}")
    attributes = guest.wait_cell("host")
    assert attributes["limits"] == "enforced", attributes
    for check in limits.CHECKS + delegation.CHECKS:
        if check in delegation.CHECKS:
            guest.stop_reps()
        began = time.monotonic()
        check(guest)
        print(f"ok {check.__name__} ({time.monotonic() - began:.1f} s)", flush=True)
