"""Runs the programs under test on one core, and their targets on another."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dialects import SERVING

GAMEDAY = os.environ.get("GAMEDAY", "gameday")
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# Without multi_accept a busy nginx leaves new connections waiting, which only an open loop makes.
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events {{ worker_connections 16000; multi_accept on; }}
http {{
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port} backlog=4096 {protocol};
    location / {{ return 200 ok; }}
    # A health check's answer. Only a file can hold its bytes, and only an error page gives a file to a POST.
    location /grpc.health {{ error_page 418 =200 /serving; return 418; }}
    location = /serving {{
      root .; default_type application/grpc; add_trailer grpc-status 0;
      # No gRPC server sends a file's headers.
      etag off; max_ranges 0; add_header Last-Modified "";
      open_file_cache max=1;
    }}
  }}
}}
"""


@dataclass
class Row:
    what: str
    target: str
    measured: str
    met: bool | None
    """None for a figure that has no target."""

    def __str__(self) -> str:
        met = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {self.what} | {self.target} | {self.measured} | {met} |"


@dataclass
class Finished:
    stdout: str
    wall_s: float
    cpu_s: float

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class Client:
    """A program on the client's core."""

    def __init__(self, *command: str | float | Path) -> None:
        self.began = time.monotonic()
        self.command = [str(word) for word in command]
        self.process = subprocess.Popen(
            ["taskset", "-c", str(CLIENT_CORE), *self.command], stdout=subprocess.PIPE, text=True
        )

    def peak_mib(self, at_s: float) -> float:
        """Waits until it has run this long. `wait4` would count the memory of the Python that forked it."""
        time.sleep(max(0, self.began + at_s - time.monotonic()))
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def finish(self) -> Finished:
        assert self.process.stdout
        stdout = self.process.stdout.read()
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        # Failed and unmeasured requests are a result, not an error.
        if self.process.returncode not in (0, 1, 5):
            sys.exit(f"{' '.join(self.command)} exited with {self.process.returncode}")
        return Finished(stdout, time.monotonic() - self.began, usage.ru_utime + usage.ru_stime)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gameday-bench-") as folder:
        yield Path(folder)


def start_probe(url: str, rate: float, seconds: float, record: Path, *flags: str) -> Client:
    """Always records to a file, as a drill does."""
    pace = ["--rate", str(rate), "--duration", f"{round(seconds * 1000)}ms"]
    return Client(GAMEDAY, "probe", url, *pace, "--json", "--record", record, *flags)


def probe(url: str, rate: float, seconds: float, *flags: str) -> Finished:
    with scratch() as folder:
        return start_probe(url, rate, seconds, folder / "record", *flags).finish()


def unmeasured(result: Any) -> float:
    return float(result["unmeasured"] / (result["sent"] + result["unmeasured"]))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def nginx(protocol: str = "") -> Iterator[str]:
    """Yields the URL of a server that answers `ok`. `protocol` is empty or `http2`."""
    port = free_port()
    with scratch() as folder:
        (folder / "nginx.conf").write_text(NGINX.format(port=port, protocol=protocol))
        (folder / "serving").write_bytes(SERVING)
        server = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        try:
            for _ in range(500):
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            else:
                sys.exit("nginx did not start")
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()
            server.wait()


def note(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)
