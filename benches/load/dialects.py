"""The least of each protocol that a scripted server needs. Status 200 is a success, and any other is an error."""

import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

NextStatus = Callable[[], int | None]
"""Is called once for each request. `None` leaves it unanswered."""

PODS = itertools.cycle(range(3))
DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM = ACK = 1
END_HEADERS = 4
PREFACE_BYTES = 24
SERVING = b"\0\0\0\0\x02\x08\x01"


class Session(Protocol):
    def answer(self, received: bytes, next_status: NextStatus) -> bytes: ...


class Http:
    def answer(self, received: bytes, next_status: NextStatus) -> bytes:
        pod = f"checkout-7d9c5b6f48-pod{next(PODS)}x"
        return f"HTTP/1.1 {next_status()} X\r\nX-Pod: {pod}\r\nContent-Length: 0\r\n\r\n".encode()


class Redis:
    def answer(self, received: bytes, next_status: NextStatus) -> bytes:
        return b"+PONG\r\n" if next_status() == 200 else b"-LOADING\r\n"


class Dns:
    def answer(self, received: bytes, next_status: NextStatus) -> bytes:
        if (status := next_status()) is None:
            return b""
        if status != 200:
            return received[:2] + b"\x81\x82" + received[4:]
        record = b"\xc0\x0c" + struct.pack(">HHIH4B", 1, 1, 5, 4, 10, 0, 0, 7)
        return received[:2] + b"\x81\x80\0\1\0\1" + received[8:] + record


class DnsOverTcp:
    def answer(self, received: bytes, next_status: NextStatus) -> bytes:
        message = Dns().answer(received[2:], next_status)
        return struct.pack(">H", len(message)) + message


class Http2:
    """Its answer satisfies an HTTP/2 target and a gRPC health check alike."""

    def __init__(self) -> None:
        self.unread = b""
        self.has_begun = False

    def answer(self, received: bytes, next_status: NextStatus) -> bytes:
        self.unread += received
        out = b""
        if not self.has_begun:
            self.unread, self.has_begun = self.unread[PREFACE_BYTES:], True
            out = frame(SETTINGS, 0, 0, b"") + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 1 << 30))
        while len(self.unread) >= (end := 9 + int.from_bytes(self.unread[:3])):
            kind, flags, stream = struct.unpack(">BBI", self.unread[3:9])
            self.unread = self.unread[end:]
            if kind == SETTINGS and not flags & ACK:
                out += frame(SETTINGS, ACK, 0, b"")
            elif kind in (DATA, HEADERS) and flags & END_STREAM and (status := next_status()):
                head = field(":status", str(status)) + field("content-type", "application/grpc")
                out += frame(HEADERS, END_HEADERS, stream, head) + frame(DATA, 0, stream, SERVING)
                out += frame(HEADERS, END_HEADERS | END_STREAM, stream, field("grpc-status", "0"))
        return out


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def field(name: str, value: str) -> bytes:
    return bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()


@dataclass
class Dialect:
    name: str
    url: str
    flags: tuple[str, ...]
    session: Callable[[], Session]
    is_multiplexed: bool = False
    is_udp: bool = False


HTTP = Dialect("HTTP/1.1", "http://127.0.0.1:{port}/", (), Http)
ALL = [
    HTTP,
    Dialect("HTTP/2", "http://127.0.0.1:{port}/", ("--http2",), Http2, is_multiplexed=True),
    # With its clients' backoff, a gap rightly outlasts the server's outage.
    Dialect("gRPC", "grpc://127.0.0.1:{port}", ("--backoff=0s",), Http2, is_multiplexed=True),
    Dialect("TCP", "tcp://127.0.0.1:{port}", (r"--send=PING\r\n", "--expect-body=PONG"), Redis),
    Dialect("DNS over UDP", "dns://127.0.0.1:{port}/web.test", (), Dns, is_udp=True),
    Dialect("DNS over TCP", "dns://127.0.0.1:{port}/web.test", ("--transport=tcp",), DnsOverTcp),
]
