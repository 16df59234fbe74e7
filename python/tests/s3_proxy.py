"""An HTTP proxy on 127.0.0.1 that logs requests, slows them down, and makes them fail."""

import contextlib
import enum
import http.client
import http.server
import io
import math
import socketserver
import threading
import time
import urllib.parse
from typing import NamedTuple

PIECE = 256 << 10


class Request(NamedTuple):
    method: str
    path: str
    query: str
    received: int
    sent: int = 0


class Fault(enum.Enum):
    DENY = 403, "AccessDenied", "Access Denied"
    BUSY = 503, "SlowDown", "Please reduce your request rate"
    CONFLICT = 409, "ConditionalRequestConflict", "A conflicting operation occurred"
    INVALID = 400, "InvalidRequest", "Invalid request"
    UNKNOWN = 501, "NotImplemented", "Not implemented"
    CUT = "the connection ends halfway through the body of the request, or else of the answer"
    LOSE_ANSWER = "the server does the work, and the connection ends"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with contextlib.closing(upstream) as self.upstream, contextlib.suppress(ConnectionError):
            super().handle()

    def relay(self):
        path, _, query = self.path.partition("?")
        size = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, urllib.parse.unquote(path), query, size)
        fault = self.server.fault(request)
        time.sleep(self.server.delay)
        if fault and isinstance(fault.value, tuple):
            self.rfile.read(size)
            self.server.requests.append(request)
            status, code, message = fault.value
            body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
            self.answer(status, [("Content-Length", len(body))])
            self.wfile.write(b"" if self.command == "HEAD" else body)
            return
        self.upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        for name, value in self.headers.items():
            if name.lower() != "expect":
                self.upstream.putheader(name, value)
        self.upstream.endheaders()
        self.copy(self.rfile.read, self.upstream.send, size, fault is Fault.CUT and size > 0)
        answer = self.upstream.getresponse()
        headers = [
            (name, value)
            for name, value in answer.getheaders()
            if name.lower() not in ("connection", "transfer-encoding")
        ]
        read, size = answer.read, answer.length
        if size is None:
            body = answer.read()
            read, size = io.BytesIO(body).read, len(body)
            headers.append(("Content-Length", size))
        self.server.requests.append(request._replace(sent=size))
        if fault is Fault.LOSE_ANSWER or (fault is Fault.CUT and size == 0):
            raise ConnectionAbortedError
        self.answer(answer.status, headers)
        self.copy(read, self.wfile.write, size, fault is Fault.CUT)
        answer.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def copy(self, read, write, size, cut):
        start, done, end = time.monotonic(), 0, size // 2 if cut else size
        while done < end and (piece := read(min(PIECE, end - done))):
            done += len(piece)
            due = max(start + done / self.server.rate, self.server.turn_for(len(piece)))
            time.sleep(max(due - time.monotonic(), 0))
            write(piece)
        if cut or done < size:
            raise ConnectionAbortedError


class Proxy(http.server.ThreadingHTTPServer):
    """`delay` is in seconds a request. The rates are in bytes a second, of one connection and all.

    `fault(request)` is called before a request is passed on, and gives a `Fault` or None.
    """

    request_queue_size = 512

    def __init__(self, upstream_port, delay=0.0, rate=math.inf, total_rate=math.inf):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream_port, self.delay, self.rate = upstream_port, delay, rate
        self._total_rate, self._busy_until, self._lock = total_rate, 0.0, threading.Lock()
        self.requests = []
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def turn_for(self, size):
        """When the link will have carried this many bytes more."""
        with self._lock:
            self._busy_until = max(self._busy_until, time.monotonic()) + size / self._total_rate
            return self._busy_until

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # `HTTPServer` would look its own name up.
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
