#!/usr/bin/env python3
"""Real clients, to set gameday's figures beside: grpcio, redis-cli and dnspython.

    peer.py KIND HOST PORT

It asks on a fixed schedule until SIGTERM, and then prints when each failed request was sent, in Unix seconds.
"""

import base64
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import dns.exception
import dns.message
import dns.query
import grpc

RATE = 20
TIMEOUT_S = 1
# Each stays with one of two pods, and all on the same one would show nothing.
CLIENTS = 20
LONGEST_RUN_S = 600
HEALTH = ("/grpc.health.v1.Health/Check", b"")
QUERY = ("/coredns.dns.DnsService/Query", base64.b64decode("ChMAAQEAAAEAAAAAAAABYQAAAQAB"))
KEEPALIVE = [("grpc.keepalive_time_ms", 10_000), ("grpc.keepalive_timeout_ms", 3_000)]

Ask = Callable[[int], bool]


def by_grpc(host: str, port: int, call: tuple[str, bytes], options: list[tuple[str, int]]) -> Ask:
    # Channels to one address would otherwise share a connection.
    apart = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channels = [grpc.insecure_channel(f"{host}:{port}", options + apart) for _ in range(CLIENTS)]

    def ask(slot: int) -> bool:
        method = channels[slot % CLIENTS].unary_unary(call[0], bytes, bytes)
        try:
            return bool(method(call[1], timeout=TIMEOUT_S))
        except grpc.RpcError:
            return False

    return ask


def by_redis_cli(host: str, port: int) -> Ask:
    def ask(_: int) -> bool:
        command = ["redis-cli", "-h", host, "-p", str(port), "ping"]
        try:
            return subprocess.run(command, capture_output=True, timeout=TIMEOUT_S).stdout == b"PONG\n"
        except subprocess.TimeoutExpired:
            return False

    return ask


def by_dnspython(host: str, port: int) -> Ask:
    def ask(_: int) -> bool:
        query = dns.message.make_query("kubernetes.default.svc.cluster.local", "A")
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            try:
                return bool(dns.query.udp(query, host, TIMEOUT_S, port, sock=sock).answer)
            except (dns.exception.DNSException, OSError):
                return False

    return ask


def main() -> None:
    kind, host, port = sys.argv[1], sys.argv[2], int(sys.argv[3])
    ask = {
        "grpc": lambda: by_grpc(host, port, HEALTH, []),
        "grpc-query": lambda: by_grpc(host, port, QUERY, []),
        "grpc-keepalive": lambda: by_grpc(host, port, HEALTH, KEEPALIVE),
        "redis": lambda: by_redis_cli(host, port),
        "dns": lambda: by_dnspython(host, port),
    }[kind]()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    failed: list[float] = []

    def request(slot: int) -> None:
        sent = time.time()
        if not ask(slot):
            failed.append(sent)

    for slot in range(CLIENTS):
        if not ask(slot):
            sys.exit(f"peer: {host}:{port} does not answer")
    print("peer: asking", file=sys.stderr, flush=True)
    began, requests = time.monotonic(), []
    with ThreadPoolExecutor(2 * RATE * TIMEOUT_S) as threads:
        for slot in range(RATE * LONGEST_RUN_S):
            if stop.wait(max(0, began + slot / RATE - time.monotonic())):
                break
            requests.append(threads.submit(request, slot))
    for each in requests:
        each.result()
    print(json.dumps({"sent": len(requests), "failed": sorted(failed)}))


main()
