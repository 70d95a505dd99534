"""Serve a model over HTTP, with a page to try it and a backend for Label Studio."""

import argparse
import signal
import sys
from typing import Any

from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.serve.options import TOKEN_VARIABLE, ServeOptions

EXAMPLE = "hidec serve model --port 8000"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint's folder or Hub id, or an export's folder")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, f"the server (requests must send {TOKEN_VARIABLE}, if that variable is set)", ServeOptions)


def run(model: str, **options: Any) -> None:
    from modeling_hidec.tasks.serve.run import serve

    # uvicorn first finishes its requests, and then calls this handler. A service manager expects the status 0.
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        serve(model, **options)
    finally:
        signal.signal(signal.SIGTERM, earlier)
