#!/usr/bin/env python3
"""Takes the agent's place in a sandbox, with its certificate. It answers calls with garbage.

The words of a call choose which kind.
"""

import contextlib
import random
import socketserver
import ssl

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
CLIENT_GREETING_BYTES = 24
NOISE = random.Random(1).randbytes(16_000)


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def header(name: bytes, value: bytes) -> bytes:
    return bytes([0, len(name)]) + name + bytes([len(value)]) + value


def answer(stream: int, request: bytes) -> bytes:
    if b"not-http" in request:
        return NOISE * 64
    message = NOISE if b"not-protobuf" in request else b""
    length = 2**32 - 1 if b"too-long" in request else len(message)
    return (
        frame(HEADERS, END_HEADERS, stream, header(b":status", b"200") + header(b"content-type", b"application/grpc"))
        + frame(DATA, 0, stream, b"\0" + length.to_bytes(4) + message)
        + frame(HEADERS, END_HEADERS | END_STREAM, stream, header(b"grpc-status", b"0"))
    )


class Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("/run/agentws/tls/tls.crt", "/run/agentws/tls/tls.key")
        context.set_alpn_protocols(["h2"])
        with contextlib.suppress(OSError), context.wrap_socket(self.request, server_side=True) as secured:
            incoming = secured.makefile("rb")
            incoming.read(CLIENT_GREETING_BYTES)
            secured.sendall(frame(SETTINGS, 0, 0, b""))
            while head := incoming.read(9):
                payload = incoming.read(int.from_bytes(head[:3]))
                if head[3] == DATA and payload:
                    secured.sendall(answer(int.from_bytes(head[5:]), payload))


socketserver.ThreadingTCPServer(("", 7070), Handler).serve_forever()
