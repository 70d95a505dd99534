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


@contextmanager
def running(model, token=None, **options):
    """Gives a client, with the server's `app`."""
    app = create_app(model, ServeOptions(**options), token)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=False) as client:
                client.app = app
                yield client
        finally:
            server.should_exit = True
            thread.join(TIMEOUT)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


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
