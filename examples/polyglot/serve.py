"""A plain threaded server, which does not notice when a caller hangs up."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/count":
            status, body = 200, b"%d\n" % self.server.started
        else:
            with self.server.counting:
                self.server.started += 1
            status, body = self.server.answer(self.path, self.headers)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port, answer):
        super().__init__(("127.0.0.1", port), Handler)
        self.answer, self.started, self.counting = answer, 0, Lock()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


def forever(answer):
    """Serve answer(path, headers) on the port that the first argument gives."""
    server = Server(int(sys.argv[1]), answer)
    print("%s:%d" % server.server_address, flush=True)
    server.serve_forever()
