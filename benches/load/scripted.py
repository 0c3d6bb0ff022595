"""A loopback server that has outages when told to, and notes when they really began and ended."""

import ctypes
import enum
import selectors
import socket
import struct
import time
from dataclasses import dataclass

from tools import free_port

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27
# A classic BPF program that drops the TCP segments with the SYN flag.
DROP_SYN = [(0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 0xFFFFFFFF)]
BACKLOG = 4096


class Kind(enum.Enum):
    REFUSED = "refused"
    BLACK_HOLE = "black hole"
    STATUS = "503"
    ONE_IN_THREE = "one in three"


@dataclass
class Outage:
    """In Unix seconds."""

    start: float
    end: float


class Server:
    """Answers each connection once, as one of three pods. It runs only inside `serve` and `fail`."""

    def __init__(self) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/"
        self.listener = socket.create_server(("127.0.0.1", port), backlog=BACKLOG)
        self.listener.setblocking(False)
        # Unlike epoll, select takes timeouts finer than a millisecond.
        self.selector = selectors.SelectSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.answered = 0

    def serve(self, seconds: float, statuses: tuple[int, ...] = (200,)) -> list[float]:
        """Answers with these statuses in turn, and returns when each answer was given."""
        times: list[float] = []
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            for key, _ in self.selector.select(left):
                assert isinstance(key.fileobj, socket.socket)
                if key.fileobj is self.listener:
                    self.selector.register(self.listener.accept()[0], selectors.EVENT_READ)
                elif self.answer(key.fileobj, statuses[len(times) % len(statuses)]):
                    times.append(time.time())
        return times

    def answer(self, connection: socket.socket, status: int) -> bool:
        self.selector.unregister(connection)
        self.answered += 1
        head = f"HTTP/1.1 {status} X\r\nX-Pod: checkout-7d9c5b6f48-pod{self.answered % 3}x\r\nContent-Length: 0\r\n\r\n"
        with connection:
            try:
                return bool(connection.recv(4096) and connection.send(head.encode()))
            except ConnectionError:
                return False

    def fail(self, kind: Kind, seconds: float) -> Outage:
        start = time.time()
        match kind:
            case Kind.REFUSED:
                self.selector.unregister(self.listener)
                self.listener.shutdown(socket.SHUT_RD)
                self.serve(seconds)
                self.listener.listen(BACKLOG)
                self.selector.register(self.listener, selectors.EVENT_READ)
            case Kind.BLACK_HOLE:
                program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in DROP_SYN))
                described = struct.pack("HP", len(DROP_SYN), ctypes.addressof(program))
                self.listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, described)
                self.serve(seconds)
                self.listener.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
            case Kind.STATUS:
                self.serve(seconds, (503,))
            case Kind.ONE_IN_THREE:
                # A partial outage has no edges but its first and last failures.
                if failures := self.serve(seconds, (503, 200, 200))[::3]:
                    return Outage(failures[0], failures[-1])
        return Outage(start, time.time())
