"""A web server of our own, on the loopback address."""

import http.server
import time
from pathlib import Path


class Server(http.server.ThreadingHTTPServer):
    """Serves the working folder. `fault` spoils the next answer."""

    fault, delay = None, 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault, self.server.fault = self.server.fault, None
        time.sleep(self.server.delay)
        content = Path(self.path.partition("?")[0].lstrip("/")).read_bytes()
        content = {"page": b"<!DOCTYPE html>Sign in", "other": content[::-1]}.get(fault, content)
        self.send_response(404 if fault == "404" else 200)
        if fault != "cut unannounced":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:-6] if fault in ("cut", "cut unannounced") else content)

    def log_message(self, *arguments):
        pass
