"""An HTTP server on the lab's control plane, which prints who sent each request, and when it arrived."""

import socketserver
import time


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while self.request.recv(4096):
            arrived = time.time()
            self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            print(f"{self.client_address[0]} {arrived}\n", end="", flush=True)


socketserver.ThreadingTCPServer.daemon_threads = True
socketserver.ThreadingTCPServer(("198.18.0.1", 8099), Handler).serve_forever()
