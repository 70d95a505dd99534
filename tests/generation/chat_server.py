"""An OpenAI-compatible chat server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        is_known = self.path.partition("?")[0] == "/v1/chat/completions"
        reply = self.server.reply(request) if is_known else (404, "no such page")
        if isinstance(reply, tuple):
            status, message = reply
            body = {"error": {"message": message}}
        else:
            status = 200
            choice = reply if isinstance(reply, dict) else {"message": {"content": reply}, "finish_reason": "stop"}
            body = {"choices": [choice]}
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(encoded)

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server(reply):
    """`reply` takes a request's body, and gives the model's text, a whole choice, or an error's (status, message)."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply = reply
        server.requests = []
        server.headers = []
        server.paths = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def text_of(request):
    return request["messages"][0]["content"].partition("Text:\n")[2].rpartition("\n\nWhich")[0]


def options_of(request):
    [value] = request["response_format"]["json_schema"]["schema"]["properties"].values()
    return value.get("items", value)["enum"]
