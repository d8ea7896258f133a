"""An HTTP proxy on loopback that tunnels to one test server, and keeps what clients sent it."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.port: int = self.server_address[1]
        self.target_port = target_port
        self.seen = bytearray()


@contextlib.contextmanager
def tunnelling(url: str) -> Iterator[Proxy]:
    with Proxy(urlsplit(url).port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Tunnel(socketserver.StreamRequestHandler):
    server: Proxy

    def handle(self) -> None:
        while (line := self.rfile.readline()).strip():
            self.server.seen += line
        client = self.connection
        with (
            socket.create_connection(("127.0.0.1", self.server.target_port)) as target,
            contextlib.suppress(OSError),
        ):
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            while True:
                [source, *_], _, _ = select.select([client, target], [], [])
                chunk = source.recv(2**16)
                if not chunk:
                    return
                if source is client:
                    self.server.seen += chunk
                (target if source is client else client).sendall(chunk)
