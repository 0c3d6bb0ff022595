"""A loopback server that has outages when told to, and notes when they really began and ended."""

import contextlib
import ctypes
import enum
import selectors
import socket
import struct
import time
from dataclasses import dataclass

from dialects import HTTP, Dialect, NextStatus, Session
from tools import free_port

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27
# A classic BPF program that drops the TCP segments with the SYN flag.
DROP_SYN = [(0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 0xFFFFFFFF)]
BACKLOG = 4096


class Kind(enum.Enum):
    REFUSED = "refused"
    BLACK_HOLE = "black hole"
    STATUS = "an error"
    ONE_IN_THREE = "one in three"


@dataclass
class Outage:
    """In Unix seconds."""

    start: float
    end: float


class Server:
    """Speaks one protocol, as one of three pods. It runs only inside `serve` and `fail`."""

    def __init__(self, dialect: Dialect = HTTP) -> None:
        self.dialect, self.address = dialect, ("127.0.0.1", free_port())
        self.url = dialect.url.format(port=self.address[1])
        # Unlike epoll, select takes timeouts finer than a millisecond.
        self.selector = selectors.SelectSelector()
        self.listen()

    def listen(self) -> None:
        if self.dialect.is_udp:
            self.listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            self.listener.bind(self.address)
        else:
            self.listener = socket.create_server(self.address, backlog=BACKLOG)
        self.selector.register(self.listener, selectors.EVENT_READ)

    def serve(self, seconds: float, statuses: tuple[int | None, ...] = (200,)) -> list[float]:
        """Answers with these statuses in turn, or not at all for `None`, and returns when each request came."""
        times: list[float] = []

        def next_status() -> int | None:
            times.append(time.time())
            return statuses[(len(times) - 1) % len(statuses)]

        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            for key, _ in self.selector.select(left):
                assert isinstance(key.fileobj, socket.socket)
                if key.fileobj is not self.listener:
                    self.converse(key.fileobj, key.data, next_status)
                elif self.dialect.is_udp:
                    query, client = self.listener.recvfrom(512)
                    if answer := self.dialect.session().answer(query, next_status):
                        self.listener.sendto(answer, client)
                else:
                    connection = self.listener.accept()[0]
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.selector.register(connection, selectors.EVENT_READ, self.dialect.session())
        return times

    def converse(self, connection: socket.socket, session: Session, next_status: NextStatus) -> None:
        with contextlib.suppress(ConnectionError):
            if received := connection.recv(65536):
                connection.sendall(session.answer(received, next_status))
                if self.dialect.is_multiplexed:
                    return
        self.selector.unregister(connection)
        connection.close()

    def fail(self, kind: Kind, seconds: float) -> Outage:
        start = time.time()
        match kind:
            case Kind.REFUSED:
                # A connection for one request is left to be answered.
                for key in list(self.selector.get_map().values()):
                    assert isinstance(key.fileobj, socket.socket)
                    if key.fileobj is self.listener or self.dialect.is_multiplexed:
                        self.selector.unregister(key.fileobj)
                        key.fileobj.close()
                self.serve(seconds)
                self.listen()
            case Kind.BLACK_HOLE if self.dialect.is_multiplexed or self.dialect.is_udp:
                self.serve(seconds, (None,))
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
