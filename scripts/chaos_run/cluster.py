"""The real daemons, each on a host of its own."""

import os
import signal
import subprocess
from pathlib import Path

from benchmark.client import Client
from benchmark.timing import BenchError, wait_for

from .network import PORT, Block, Host, Network

# Shorter than the longest faults, so that some tasks are given up as lost.
TASK_GRACE = "6s"


class Daemon:
    def __init__(self, program: Path, host: Host, root: Path, *options: str) -> None:
        self.host, self.data = host, root / host.name
        place = ["--listen", f"{host.address}:{PORT}", "--data-dir", str(self.data)]
        self._argv = host.command(str(program), *place, *options)
        self._process: subprocess.Popen[bytes] | None = None
        self.start()

    def start(self) -> None:
        env = {key: value for key, value in os.environ.items() if not key.startswith("BIDWELL_")}
        with self.data.with_suffix(".log").open("ab") as log:
            self._process = subprocess.Popen(
                self._argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                process_group=0,
            )

    def require_alive(self) -> None:
        """A daemon may end only when it is killed."""
        if self._process and (status := self._process.poll()) is not None:
            raise BenchError(f"{self.host.name} ended by itself, with status {status}")

    def send(self, number: signal.Signals) -> None:
        self.require_alive()
        assert self._process, "faults on one daemon never overlap"
        self._process.send_signal(number)
        if number == signal.SIGKILL:
            self._process.wait()
            self._process = None


class Cluster:
    def __init__(self, binaries: Path, root: Path, reps: int, slots: int) -> None:
        network = Network()
        host = network.add_host("auctioneer")
        self.auctioneer = Daemon(binaries / "auctioneer", host, root, "--task-grace", TASK_GRACE)
        data = self.auctioneer.data
        self._url = f"https://{host.address}:{PORT}"
        self._blocks: list[Block] = []
        self.reps: list[Daemon] = []

        def serves() -> bool:
            self.require_alive()
            return (data / "url").exists()

        wait_for(serves, "the auctioneer", 30)

        options = [
            *("--auctioneer", self._url, "--join-token-file", str(data / "join.token")),
            *("--cpu", "100", "--memory", "64GiB", "--disk", "1TiB", "--slots", str(slots)),
        ]
        for name in (f"rep{number}" for number in range(reps)):
            own = ["--name", name, "--work-dir", str(root / f"{name}-work")]
            self.reps.append(Daemon(binaries / "rep", network.add_host(name), root, *options, *own))

    def client(self, timeout: float) -> Client:
        data = self.auctioneer.data
        token = (data / "admin.token").read_text().strip()
        return Client(self._url, token, timeout, authority=data / "ca.crt")

    def daemons(self) -> list[Daemon]:
        return [self.auctioneer, *self.reps]

    def require_alive(self) -> None:
        for daemon in self.daemons():
            daemon.require_alive()

    def set_blocks(self, blocks: list[Block], in_force: bool) -> None:
        for block in blocks:
            (self._blocks.append if in_force else self._blocks.remove)(block)
        for host in {block.target for block in blocks}:
            host.filter(self._blocks)
