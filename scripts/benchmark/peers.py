"""Running other schedulers' drivers. Each isolates itself and prints one line of JSON."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import processes
from .timing import BenchError, Figures

# Above the drivers' own limits for setting up and for placing.
DRIVER_TIMEOUT_S = 1800
OUR_NAMES = {"hyperqueue_s": "seconds"}


@dataclass(frozen=True)
class Peer:
    name: str
    driver: str

    def measure(self, drivers: Path, arguments: str) -> Figures:
        argv = [sys.executable, "-B", str(drivers / self.driver), *arguments.split()]
        try:
            done = subprocess.run(argv, capture_output=True, text=True, timeout=DRIVER_TIMEOUT_S)
        finally:
            processes.kill_descendants()
        if done.returncode != 0:
            raise BenchError(f"{self.driver} failed: {done.stderr[-500:].strip()}")
        figures: Figures = {}
        for key, value in json.loads(done.stdout.splitlines()[-1]).items():
            if isinstance(value, dict):
                figures |= {f"{key}.{part}": number for part, number in value.items()}
            else:
                figures[OUR_NAMES.get(key, key)] = value
        return figures


NOMAD = Peer("Nomad", "nomad.py")
KUBERNETES = Peer("Kubernetes", "kube.py")
HYPERQUEUE = Peer("HyperQueue", "hq.py")
