"""Stands before the lab's API server, and joins each attach to a `gameday agent` process, as a kubelet would.

    lab exec python3 attach.py GAMEDAY FOLDER LAB_FOLDER

It listens on port 6444, with the API server's certificate. Every other request passes through.
"""

import asyncio
import base64
import contextlib
import hashlib
import re
import signal
import ssl
import struct
import sys
from asyncio import StreamReader, StreamWriter
from subprocess import PIPE

API = "198.18.0.1"
# From RFC 6455.
HANDSHAKE_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
BINARY = 2
STDIN, STDOUT = b"\0", b"\1"

gameday, folder, lab_folder = sys.argv[1:]
agents: dict[bytes, asyncio.subprocess.Process] = {}


async def copy(reader: StreamReader, writer: StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.close()


async def send_frames(stdout: StreamReader, writer: StreamWriter) -> None:
    while data := await stdout.read(1 << 15):
        length = len(data) + 1
        head = struct.pack("!BB", 0x82, length) if length < 126 else struct.pack("!BBH", 0x82, 126, length)
        writer.write(head + STDOUT + data)


async def take_frames(reader: StreamReader, stdin: StreamWriter) -> None:
    while True:
        kind, length = await reader.readexactly(2)
        length &= 0x7F
        if length == 126:
            (length,) = struct.unpack("!H", await reader.readexactly(2))
        mask = await reader.readexactly(4)
        data = bytes(byte ^ mask[index % 4] for index, byte in enumerate(await reader.readexactly(length)))
        if kind & 0x0F == BINARY and data.startswith(STDIN):
            stdin.write(data[1:])


async def attach(pod: bytes, request: bytes, reader: StreamReader, writer: StreamWriter) -> None:
    if pod not in agents:
        # A hundred of them would otherwise starve this process, the runner and their own target.
        command = ["nice", "-n", "19", gameday, "agent", "--folder", folder]
        agents[pod] = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    agent, key = agents[pod], re.search(rb"sec-websocket-key: (\S+)", request)
    assert key and agent.stdin and agent.stdout
    accept = base64.b64encode(hashlib.sha1(key[1] + HANDSHAKE_SUFFIX).digest())
    writer.write(
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Protocol: v4.channel.k8s.io\r\nSec-WebSocket-Accept: %s\r\n\r\n" % accept
    )
    sending = asyncio.create_task(send_frames(agent.stdout, writer))
    try:
        await take_frames(reader, agent.stdin)
    finally:
        sending.cancel()


async def converse(reader: StreamReader, writer: StreamWriter) -> None:
    trust = ssl.create_default_context(cafile=f"{lab_folder}/ca.crt")
    answers, requests = await asyncio.open_connection(API, 6443, ssl=trust)
    answering = asyncio.create_task(copy(answers, writer))
    with contextlib.suppress(OSError, asyncio.IncompleteReadError):
        while data := await reader.read(1 << 16):
            if pod := re.match(rb"GET \S+/pods/(\S+)/attach", data):
                answering.cancel()
                await attach(pod[1], data, reader, writer)
            requests.write(data)
    answering.cancel()
    requests.close()


async def main() -> None:
    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(f"{lab_folder}/api.crt", f"{lab_folder}/api.key")
    ended = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
    await asyncio.start_server(converse, API, 6444, ssl=identity)
    print("listening", flush=True)
    await ended.wait()
    for agent in agents.values():
        agent.kill()


asyncio.run(main())
