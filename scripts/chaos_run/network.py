"""Hosts in network namespaces, on a bridge in a namespace of this process's own.

No namespace has a name, so each ends with its last process and nothing can be left behind.
"""

import ctypes
import os
import subprocess
from dataclasses import dataclass

CLONE_NEWNET = 0x4000_0000
SUBNET = "10.77.0"
# The user's address, on the bridge itself. No partition affects it.
USER_ADDRESS = f"{SUBNET}.1"
# Both daemons listen on it, each on a host of its own.
PORT = 7400


def _configure(command: list[str], script: str) -> None:
    subprocess.run(command, input=script, text=True, check=True)


class Network:
    """Making one takes this process off the machine's network for good."""

    def __init__(self) -> None:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
            cause = os.strerror(ctypes.get_errno())
            raise OSError(f"cannot make a network namespace, which needs root: {cause}")
        self._last_number = 1
        _configure(
            ["ip", "-batch", "-"],
            f"""link add name hub type bridge
            address add {USER_ADDRESS}/24 dev hub
            link set dev hub up
            """,
        )

    def add_host(self, name: str) -> "Host":
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"],
            stdout=subprocess.PIPE,
            process_group=0,
        )
        if not holder.stdout or not holder.stdout.readline():
            raise OSError(f"cannot make a network namespace for {name}")
        self._last_number += 1
        host = Host(name, f"{SUBNET}.{self._last_number}", holder.pid)
        link = f"host{self._last_number}"
        _configure(
            ["ip", "-batch", "-"],
            f"""link add name {link} type veth peer name eth0 netns {holder.pid}
            link set dev {link} master hub up
            """,
        )
        _configure(
            host.command("ip", "-batch", "-"),
            f"""address add {host.address}/24 dev eth0
            link set dev eth0 up
            link set dev lo up
            """,
        )
        host.filter([])
        return host


@dataclass(frozen=True)
class Block:
    """Packets that vanish on arrival, so that their sender learns nothing."""

    source: "Host"
    target: "Host"
    # Drop only what goes to the target's daemon, and let replies to its own calls through.
    only_calls: bool = False

    def rule(self) -> str:
        port = f"tcp dport {PORT}" if self.only_calls else ""
        return f"ip saddr {self.source.address} {port} counter name dropped drop"


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    # A process that keeps the namespace alive while its daemon is dead.
    holder: int

    def command(self, *argv: str) -> list[str]:
        return ["nsenter", f"--net=/proc/{self.holder}/ns/net", *argv]

    def filter(self, blocks: list[Block]) -> None:
        """Replaces this host's rules, in one step, with those of the blocks that target it."""
        rules = [block.rule() for block in blocks if block.target == self]
        script = [
            "add table ip chaos",
            "add counter ip chaos dropped",
            "add chain ip chaos input { type filter hook input priority 0; }",
            "flush chain ip chaos input",
            *(f"add rule ip chaos input {rule}" for rule in rules),
        ]
        _configure(self.command("nft", "--file", "-"), "\n".join(script) + "\n")

    def dropped_packets(self) -> int:
        query = self.command("nft", "list counter ip chaos dropped")
        words = subprocess.run(query, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
        return int(words[words.index("packets") + 1])
