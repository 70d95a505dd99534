"""A real server on loopback, in a thread of the test's process."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

from modeling_hidec.tasks.serve.app import create_app
from modeling_hidec.tasks.serve.options import ServeOptions

TIMEOUT = 60


def running(model, token=None, port=0, **options):
    return listening(create_app(model, ServeOptions(**options), token), port=port)


@contextmanager
def listening(app, path="", port=0):
    """Gives a client, with the server's `app`."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=False) as client:
                client.app = app
                yield client
        finally:
            server.should_exit = True
            thread.join(TIMEOUT)


def wait_until(condition, seconds=TIMEOUT, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


class HeldModel:
    """Records each call of `predict`, and holds it until `release` is set."""

    def __init__(self, model):
        self.model = model
        self.calls = []
        self.release = threading.Event()

    def __getattr__(self, name):
        return getattr(self.model, name)

    def predict(self, rows, **options):
        self.calls.append([row["text"] for row in rows])
        assert self.release.wait(TIMEOUT)
        return self.model.predict(rows, **options)


class WithoutAnswers(HeldModel):
    """Finds no label for any text, as a model does for one that it cannot read."""

    def predict(self, rows, **options):
        self.calls.append([row["text"] for row in rows])
        return [[] for _ in rows]
