"""Starts the workbench."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.options import documents_options, take
from modeling_hidec.tasks.serve.run import listening_socket
from modeling_hidec.tasks.workbench.options import WorkbenchOptions
from modeling_hidec.tasks.workbench.project import claimed_project
from modeling_hidec.tasks.workbench.worker import Worker

HOST = "127.0.0.1"
SHUTDOWN_SECONDS = 5


@documents_options(WorkbenchOptions)
def workbench(folder: str | os.PathLike[str], **options: Any) -> None:
    """Serve the workbench of the project in `folder` until Ctrl-C. A folder that is new or empty starts one.

    Only this machine is served, at an address with a secret in it, which is printed and is new at each start.
    """
    settings = take(WorkbenchOptions, options, last=True)
    uvicorn = import_extra("uvicorn", "serve")
    app_module = import_extra("modeling_hidec.tasks.workbench.app", "serve")
    with (
        _listener(settings.port) as listener,
        claimed_project(Path(folder)) as project,
        closing(Worker(project, settings.encoder)) as worker,
    ):
        secret = secrets.token_urlsafe(24)
        app = app_module.create_app(project, worker, secret)
        address = f"http://{HOST}:{listener.getsockname()[1]}/{secret}/"
        print(f"The workbench is at {address}\nKeep this window open. Ctrl-C stops it.", file=sys.stderr, flush=True)
        if settings.browser:
            threading.Thread(target=_open_in_browser, args=(address, project.folder), daemon=True).start()
        config = uvicorn.Config(app, access_log=False, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
        uvicorn.Server(config).run([listener])


def _listener(port: int) -> socket.socket:
    try:
        return listening_socket((HOST, port))
    except (OSError, OverflowError) as error:
        raise HidecError(f"Cannot listen on port {port}: {error}. Leave out --port for a free one.") from error


def _open_in_browser(address: str, folder: Path) -> None:
    """By way of a private file, since other users of the machine can read a browser's command line."""
    file = folder / "open.html"
    file.touch(mode=0o600)
    file.write_text(f'<meta http-equiv="refresh" content="0;url={address}"><a href="{address}">Open</a>', "utf-8")
    webbrowser.open(file.as_uri())
