"""A real Traefik with its default poll settings, and steady requests through it."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator

from .cluster import Cluster
from .timing import BenchError

CLIENTS = 4
PAUSE_S = 0.01
REQUEST_TIMEOUT_S = 10


def installed(program: str) -> str:
    if not (path := shutil.which(program)):
        raise BenchError(f"{program} is not on PATH")
    return path


def start_traefik(cluster: Cluster) -> int:
    """Returns its port on loopback. It ends with the cluster."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    token = cluster.api.call("POST", "/v1/tokens", {"name": "proxy", "role": "discovery"})["token"]
    argv = [
        installed("traefik"),
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--entryPoints.web.address=127.0.0.1:{port}",
        f"--providers.http.endpoint={cluster.url}/v1/traefik",
        f"--providers.http.headers.Authorization=Bearer {token}",
    ]
    with cluster.log("traefik").open("ab") as log:
        subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
    return port


class Visitor:
    """Keeps its connection, as a browser does, and never tries a request again."""

    def __init__(self, port: int, host: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=REQUEST_TIMEOUT_S)
        self._host = host
        self.served: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()

    def visit(self) -> None:
        try:
            # Go's client would quietly repeat a GET that met a closing connection.
            self._connection.request("POST", "/", b"x", {"host": self._host})
            reply = self._connection.getresponse()
            body = reply.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            self.lost[type(error).__name__] += 1
        else:
            if reply.status == 200:
                self.served[body] += 1
            else:
                self.lost[f"status {reply.status}"] += 1


@contextlib.contextmanager
def steady_requests(port: int, host: str) -> Iterator[list[Visitor]]:
    visitors, done = [Visitor(port, host) for _ in range(CLIENTS)], threading.Event()

    def keep_visiting(visitor: Visitor) -> None:
        while not done.is_set():
            visitor.visit()
            time.sleep(PAUSE_S)

    threads = [threading.Thread(target=keep_visiting, args=[one]) for one in visitors]
    for thread in threads:
        thread.start()
    try:
        yield visitors
    finally:
        done.set()
        for thread in threads:
            thread.join()
