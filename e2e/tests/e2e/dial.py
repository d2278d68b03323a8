"""Run in a sandbox: greets another test sandbox's agent, and says whether it would talk."""

import socket
import ssl
import sys

HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"


def greet(host: str, port: int, with_certificate: bool) -> str:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    if with_certificate:
        context.load_cert_chain("/run/agentws/tls/tls.crt", "/run/agentws/tls/tls.key")
    # A failure to connect is left to raise: it would prove nothing about the agent.
    with socket.create_connection((host, port), timeout=30) as connection:
        try:
            with context.wrap_socket(connection) as secured:
                secured.sendall(HTTP2_GREETING)
                return "answered" if secured.recv(1) else "refused"
        except (ssl.SSLError, ConnectionError):
            return "refused"


print("without a certificate:", greet(sys.argv[1], int(sys.argv[2]), False))
print("with this sandbox's certificate:", greet(sys.argv[1], int(sys.argv[2]), True))
