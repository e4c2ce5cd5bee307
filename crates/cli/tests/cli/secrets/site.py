"""A site that wants a token. It prints a TLS port and a plain one, and ends with its input."""

import base64
import functools
import gzip
import http.server
import os
import ssl
import subprocess
import sys
import threading
import time

GOT = threading.Event()


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_any(self):
        given = self.headers.get("Authorization", "")
        body = b"" if self.path == "/upload" else b"".join(self.body())
        with open("seen", "a") as seen:
            print(self.requestline, self.headers, body[:99], file=seen)
        if given.startswith("Basic "):
            given = base64.b64decode(given[6:]).decode()
        with open("token") as token:
            is_known = given.endswith(token.read().strip())
        if self.path.startswith("/open"):
            self.answer(b"open")
        elif not is_known:
            self.answer(b"", 401, {"WWW-Authenticate": 'Basic realm="site"'})
        elif self.path.startswith("/repo.git/"):
            self.git(body)
        elif route := getattr(self, self.path.replace("/", "at_", 1), None):
            route(self.headers["Authorization"])
        else:
            super().do_GET()

    do_GET = do_POST = do_DELETE = do_TRACE = handle_any

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def answer(self, body, status=200, headers=(), reason=None):
        self.send_response(status, reason)
        framing = (
            {"Transfer-Encoding": "chunked"} if body is None else {"Content-Length": len(body)}
        )
        for name, value in {**dict(headers), **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body or b"")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def at_echo(self, given):
        self.answer(given.encode(), 200, {"X-Seen": given, given.split()[1]: "named"}, given)

    def at_drip(self, given):
        self.answer(None)
        for byte in given.encode():
            self.chunk(bytes([byte]))
            time.sleep(0.002)
        self.chunk(b"")

    def at_gzip(self, given):
        self.answer(gzip.compress(given.encode()), 200, {"Content-Encoding": "gzip"})

    def at_away(self, _):
        self.answer(b"", 302, {"Location": f"http://localhost:{plain.server_port}/open"})

    def at_events(self, _):
        self.answer(None, 200, {"Content-Type": "text/event-stream"})
        self.chunk(b"data: one\n\n")
        self.chunk(b"in time" if GOT.wait(30) else b"late")
        self.chunk(b"")
        GOT.clear()

    def at_got(self, _):
        GOT.set()
        self.answer(b"")

    def at_upload(self, _):
        self.answer(None)
        for piece in self.body():
            self.chunk(piece)
        self.chunk(b"")

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": "site",
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        run = functools.partial(subprocess.run, stdout=subprocess.PIPE, env=os.environ | variables)
        head, _, rest = run(["git", "http-backend"], input=body).stdout.partition(b"\r\n\r\n")
        self.answer(rest, 200, (line.split(": ", 1) for line in head.decode().splitlines()))


handler = functools.partial(Handler, directory="site")
secure, plain = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) for _ in range(2))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("site.pem", "site.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
for server in secure, plain:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(secure.server_port, plain.server_port, flush=True)
sys.stdin.read()
