"""The servers of an island. It prints `ready`, and ends with its standard input.

At 203.0.113.1: HTTP at 80 and HTTPS at 443, with git, PyPI, npm and Cargo; sshd at 22; at 7 an echo; at 9 the size of all
that was sent, once the client has half closed; at 19 a flood. At 203.0.113.9: an HTTP proxy at 3128 and SOCKS5 at 1080.
"""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import os
import resource
import socket
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile

GOOD = "203.0.113.1"
FLOOD = 64 << 20


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("greet.py", "print('hello')")
        archive.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greet-1.0.dist-info/RECORD", "")
    return packed.getvalue()


RELEASE = {"name": "greet", "version": "1.0.0", "dist": {"tarball": "https://good.test/npm/greet.tgz"}}
CRATE = tar({"greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n', "greet-1.0.0/src/lib.rs": ""})
PAGES = {
    "/": "hello",
    "/simple/greet/": '<a href="https://a.good.test/greet-1.0-py3-none-any.whl">greet</a>',
    "/greet-1.0-py3-none-any.whl": wheel(),
    "/npm/greet": {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": RELEASE}},
    "/npm/greet.tgz": tar({"package/package.json": json.dumps(RELEASE), "package/index.js": "console.log('hello')"}),
    "/cargo/config.json": {"dl": "https://good.test/crates"},
    "/cargo/gr/ee/greet": {
        "name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(CRATE).hexdigest(),
    },
    "/crates/greet/1.0.0/download": CRATE,
}


class Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body, *headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while chunks[-1:] != [b""]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def do_GET(self):
        body = self.body()
        if self.path.startswith("/git/"):
            self.git(body)
        elif self.headers["Upgrade"] and self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")
            echo(self.connection)
        elif self.path == "/mirror":
            self.answer(200, body)
        elif self.path.endswith("/head"):
            self.answer(200, f"{self.requestline}\n{self.headers}")
        elif self.path == "/away":
            self.answer(302, "", ("Location", "http://other.test/"))
        else:
            self.answer(200 if self.path in PAGES else 404, PAGES.get(self.path, ""), ("Content-Type", "text/html"))

    do_POST = do_GET

    def git(self, body):
        if "receive-pack" in self.path and self.headers["Authorization"] != basic("ada:t0ken"):
            return self.answer(401, "", ("WWW-Authenticate", 'Basic realm="git"'))
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": "/run/mocks", "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path,
            "QUERY_STRING": query, "REQUEST_METHOD": self.command, "REMOTE_USER": "ada",
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        said = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=subprocess.PIPE, check=True)
        head, _, page = said.stdout.partition(b"\r\n\r\n")
        return self.answer(200, page, *(line.split(": ") for line in head.decode().splitlines()))

    def log_message(self, *_):
        pass


def web(client):
    Site(client, ("", 0), None)


def secure(client):
    with TLS.wrap_socket(client, server_side=True) as wrapped:
        web(wrapped)


def echo(client, to=None):
    while data := client.recv(65536):
        (to or client).sendall(data)
    (to or client).shutdown(socket.SHUT_WR)


def count(client):
    client.sendall(b"%d" % sum(map(len, iter(lambda: client.recv(65536), b""))))


def flood(client):
    block = bytes(range(256)) * 256
    for _ in range(FLOOD // len(block)):
        client.sendall(block)


def sshd(client):
    subprocess.run(["/usr/sbin/sshd", "-i", "-f", "/run/mocks/sshd_config"], stdin=client, stdout=client, check=False)


def onward(client, host, port, first=b""):
    with socket.create_connection(({"far.test": GOOD}[host], int(port))) as server:
        server.sendall(first)
        start(echo, client.dup(), server)
        echo(server, client)


def http_proxy(client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += client.recv(1) or sys.exit()
    method, target = head.decode().split()[:2]
    if f"Proxy-Authorization: {basic('me:p@ss')}\r\n" not in head.decode():
        client.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
    elif method == "CONNECT":
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        onward(client, *target.split(":"))
    elif target.endswith("/fault"):
        client.sendall(b"HTTP/1.1 503 Down\r\nX-Squid-Error: ERR_CONNECT_FAIL 0\r\n\r\n" + head)
    else:
        # It reads only a connection's first request, and relays the rest.
        lines = head.replace(b"http://far.test", b"").splitlines(keepends=True)
        onward(client, target.split("/")[2], 80, b"".join(line for line in lines if not line.startswith(b"Proxy-")))


def socks_proxy(client):
    def take(size):
        return client.recv(size, socket.MSG_WAITALL)

    assert 2 in take(take(2)[1])
    client.sendall(b"\5\2")
    assert (take(take(2)[1]), take(take(1)[0])) == (b"me", b"p@ss")
    client.sendall(b"\1\0")
    host, port = take(take(5)[4]).decode(), int.from_bytes(take(2), "big")
    client.sendall(b"\5\0\0\1" + bytes(6))
    onward(client, host, port)


def start(work, held, *rest):
    def run():
        with contextlib.suppress(OSError), held:
            work(held, *rest)

    threading.Thread(target=run, daemon=True).start()


def accept(listener, handler):
    while True:
        start(handler, listener.accept()[0])


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("/run/mocks/server.pem", "/run/mocks/server.key")
for host, handlers in {
    GOOD: {7: echo, 9: count, 19: flood, 22: sshd, 80: web, 443: secure},
    "203.0.113.9": {1080: socks_proxy, 3128: http_proxy},
}.items():
    for port, handler in handlers.items():
        start(accept, socket.create_server((host, port), backlog=1024), handler)
print("ready", flush=True)
sys.stdin.read()
