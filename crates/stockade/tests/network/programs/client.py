"""client.py CASE [ARGUMENTS]: speaks to the proxy as no ordinary tool does. It prints nothing unless the case says so."""

import base64
import contextlib
import hashlib
import os
import resource
import socket
import ssl
import struct
import sys
import urllib.parse

PROXY = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
LOGIN = "Proxy-Authorization: Basic " + base64.b64encode(f"{PROXY.username}:{PROXY.password}".encode()).decode()


def rest(stream):
    parts = []
    with contextlib.suppress(ConnectionResetError):
        parts.extend(iter(lambda: stream.recv(65536), b""))
    return b"".join(parts)


def head(stream):
    said = b""
    while not said.endswith(b"\r\n\r\n") and (byte := stream.recv(1)):
        said += byte
    return said


def send(line, *headers):
    stream = socket.create_connection((PROXY.hostname, PROXY.port))
    stream.sendall("\r\n".join([f"{line} HTTP/1.1", LOGIN, *headers, "", ""]).encode())
    return stream


def tunnel(target):
    stream = send(f"CONNECT {target}")
    assert head(stream).startswith(b"HTTP/1.1 200"), target
    return stream


def socks(command, host, port):
    stream = socket.create_connection((PROXY.hostname, PROXY.port))
    login = b"".join(bytes([len(part)]) + part.encode() for part in (PROXY.username, PROXY.password))
    stream.sendall(b"\5\1\2\1" + login + bytes([5, command, 0, 3, len(host)]) + host + struct.pack(">H", port))
    return stream.makefile("rb").read(14)[5]


def statuses(*lines):
    """Prints the status of each request."""
    print(*(head(send(line)).split()[1].decode() for line in lines))


def behind_a_crowd():
    """Prints the status for a private name, asked while many others are being looked up."""
    streams = [send(f"CONNECT {name}.test:443") for name in [*["slow"] * 70, "lan"]]
    print(head(streams[-1]).split()[1].decode())


def odd_socks():
    names = [b"good.test\0.other.test", b"other.test/.good.test", b"3405803778", b"other.test:80@good.test"]
    assert socks(1, b"GOOD.test.", 80) == 0
    assert [socks(1, name, 80) for name in names] == [2] * len(names)
    assert [socks(command, b"good.test", 80) for command in (2, 3)] == [7, 7]


def hello(name):
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()


def heard(*parts):
    """What a server gets of `parts`. Each is sent once the one before it has come back from the echo."""
    stream, back = tunnel("good.test:7"), b""
    for part in parts[:-1]:
        stream.sendall(part)
        back += stream.makefile("rb").read(len(part))
    stream.sendall(parts[-1])
    stream.shutdown(socket.SHUT_WR)
    return back + rest(stream)


def claims(name):
    """Prints, for each way of asking good.test for `name`, whether the server heard that name."""
    whole, request = hello(name), f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()
    records = whole[:3] + b"\0\1" + whole[5:6] + whole[:3] + struct.pack(">H", len(whole) - 6) + whole[6:]
    innocent = b"POST / HTTP/1.1\r\nHost: good.test\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\n\r\n"
    ways = [
        whole,
        records,
        request,
        b"\r\n" + request,
        innocent + request,
        b"GET / HTTP/1.1\r\nHost: good.test\r\nUpgrade: h2c\r\n\r\n" + request,
    ]
    print(*(int(name.encode() in heard(way).partition(b"stockade: ")[0]) for way in ways))


def unchecked():
    for parts in [
        (b"GET / HT", b"TP/1.1\r\nHost: other.test\r\n\r\n"),
        (b"GET /" + b"a" * 70000, b" HTTP/1.1\r\nHost: other.test\r\n\r\n"),
        (b"\x15\3\1\0\2\1\x5a" + hello("other.test"),),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nother.test",),
    ]:
        assert b"other.test" not in heard(*parts), parts[0][:20]
    assert heard(b"ping", b"pong\n other.test") == b"pingpong\n other.test"


def upgrade():
    stream = send("GET http://good.test/socket", "Host: good.test", "Upgrade: websocket")
    assert b" 101 " in head(stream)
    stream.sendall(b"\x81 raw")
    stream.shutdown(socket.SHUT_WR)
    assert rest(stream) == b"\x81 raw"
    # The server declines, so what follows is still HTTP.
    stream = send("GET http://good.test/", "Host: good.test", "Upgrade: websocket")
    assert b" 200 " in head(stream) and stream.makefile("rb").read(5) == b"hello"
    stream.sendall(b"GET http://good.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert b" 403 " in head(stream)


def farewell():
    """Sends twenty requests and ends at once."""
    streams = [send("POST http://other.test/", "Content-Length: 3") for _ in range(20)]
    for stream in streams:
        stream.sendall(b"bye")
    os._exit(0)


def pipelined():
    """Prints all that comes back for two requests that are sent at once."""
    stream = send("GET http://far.test/")
    stream.sendall(b"GET http://far.test/head HTTP/1.1\r\n\r\n")
    print(rest(stream).decode())


def upgrade_far():
    stream = send("GET http://far.test/socket", "Connection: Upgrade", "Upgrade: websocket")
    assert b" 101 " in head(stream)
    stream.sendall(b"raw")
    stream.shutdown(socket.SHUT_WR)
    assert rest(stream) == b"raw"


def crowd():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    streams = [send("CONNECT good.test:9") for _ in range(500)]
    for number, stream in enumerate(streams):
        assert head(stream).startswith(b"HTTP/1.1 200")
        stream.sendall(bytes(100 * number))
    for number, stream in enumerate(streams):
        stream.shutdown(socket.SHUT_WR)
        assert rest(stream) == b"%d" % (100 * number)


def slow_readers():
    """Twenty floods wait while one is read, and then one of those is read too."""
    streams = [tunnel("good.test:19") for _ in range(21)]
    expected = hashlib.sha256(bytes(range(256)) * (1 << 18)).digest()
    for stream in (streams[0], streams[-1]):
        assert hashlib.sha256(rest(stream)).digest() == expected


globals()[sys.argv[1]](*sys.argv[2:])
