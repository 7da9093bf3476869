"""A shop that counts its orders: POST places one. It calls psql, so that it needs no driver."""

import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COUNT = "select count(*) from orders"


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # The check leaves the database out, since restarting the shop would not mend that.
        if self.path == "/healthz":
            self.answer(200, "ok")
        else:
            self.query(COUNT)

    def do_POST(self) -> None:
        self.query(f"insert into orders default values; {COUNT}")

    def query(self, sql: str) -> None:
        psql = subprocess.run(["psql", "-qAtc", sql], stdout=subprocess.PIPE, text=True)
        if psql.returncode == 0:
            self.answer(200, f"release {os.environ['RELEASE']}, orders: {psql.stdout.strip()}")
        else:
            self.answer(503, "the database is away")

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


with ThreadingHTTPServer((os.environ["LISTEN"], int(os.environ["PORT_HTTP"])), Shop) as server:
    # On the stop signal, finish the requests that have begun.
    server.daemon_threads = False
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    server.serve_forever()
