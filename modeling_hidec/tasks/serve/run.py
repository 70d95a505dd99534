"""Starts the server."""

import ipaddress
import os
import socket
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.options import documents_options, take
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.serve.options import TOKEN_VARIABLE, ServeOptions

SHUTDOWN_SECONDS = 300
"""After this long, the server stops even if a client is still sending, or does not take its answer."""


@documents_options(OpenOptions, ServeOptions)
def serve(model: Model, *, quiet: bool = False, **options: Any) -> None:
    """Answer HTTP requests with a checkpoint or an export until Ctrl-C or SIGTERM, and then finish those accepted.

    If the environment has `HIDEC_TOKEN`, requests must send it as a bearer token. Without one, only this machine
    is served, unless `allow_anyone` is given.
    """
    opening = take(OpenOptions, options)
    settings = take(ServeOptions, options, last=True)
    uvicorn = import_extra("uvicorn", "serve")
    app_module = import_extra("modeling_hidec.tasks.serve.app", "serve")
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    # A port that is taken is reported without waiting for the model.
    with _bound_socket(settings, may_be_remote=bool(token) or settings.allow_anyone) as listener:
        host, port, *_ = listener.getsockname()
        predictor = model if isinstance(model, Predictor) else open_model(model, opening.device, opening.revision)
        app = app_module.create_app(predictor, settings, token)
        config = uvicorn.Config(
            app,
            access_log=False,  # A search's address holds its words.
            log_level="warning",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        shown_host = f"[{host}]" if ":" in host else host
        Progress(quiet).say(f"Serving on http://{shown_host}:{port}")
        uvicorn.Server(config).run([listener])


def _bound_socket(options: ServeOptions, may_be_remote: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
        if not may_be_remote and not ipaddress.ip_address(address[0]).is_loopback:
            raise HidecError(
                f"On {options.host}, anyone who can reach this machine could use the model. Set {TOKEN_VARIABLE} to a "
                "secret that requests must send. If a platform in front checks its own tokens, give --allow-anyone."
            )
        return listening_socket(address[:2], family)
    except (OSError, UnicodeError) as error:
        raise HidecError(
            f"Cannot listen on {options.host}:{options.port}: {error}. Change --host or --port."
        ) from error


def listening_socket(address: tuple[Any, ...], family: socket.AddressFamily = socket.AF_INET) -> socket.socket:
    """It names its protocol, because only then does asyncio turn off Nagle's delay of 40 ms."""
    listener = socket.create_server(address, family=family)
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())
