"""Starts the server."""

import ipaddress
import os
import socket
import warnings
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.options import documents_options, take
from modeling_hidec.checkpoint.open_options import OpenOptions
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.prediction.opening import open_model
from modeling_hidec.progress import Progress
from modeling_hidec.serving.options import TOKEN_VARIABLE, ServeOptions


@documents_options(OpenOptions, ServeOptions)
def serve(model: str | os.PathLike[str] | Predictor, *, quiet: bool = False, **options: Any) -> None:
    """Answer HTTP requests with a checkpoint or an export until Ctrl-C or SIGTERM, and then finish those accepted.

    If the environment has `HIDEC_TOKEN`, requests must send it as a bearer token.
    """
    opening = take(OpenOptions, options)
    settings = take(ServeOptions, options, last=True)
    uvicorn = import_extra("uvicorn", "serve")
    app_module = import_extra("modeling_hidec.serving.app", "serve")
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    with _bound_socket(settings) as listener:  # A port that is taken is reported without waiting for the model.
        host, port, *_ = listener.getsockname()
        if token is None and not ipaddress.ip_address(host).is_loopback:
            warnings.warn(f"Anyone who can reach this machine may use the model. Set {TOKEN_VARIABLE}.", stacklevel=2)
        predictor = model if isinstance(model, Predictor) else open_model(model, opening.device, opening.revision)
        app = app_module.create_app(predictor, settings, token)
        config = uvicorn.Config(app, access_log=False, log_level="warning")  # A search's address holds its words.
        shown_host = f"[{host}]" if ":" in host else host
        Progress(quiet).say(f"Serving on http://{shown_host}:{port}")
        uvicorn.Server(config).run([listener])


def _bound_socket(options: ServeOptions) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        raise HidecError(
            f"Cannot listen on {options.host}:{options.port}: {error}. Change --host or --port."
        ) from error
    # asyncio turns off Nagle's delay of 40 ms only for a socket that names its protocol.
    return socket.socket(family, kind, protocol, listener.detach())
