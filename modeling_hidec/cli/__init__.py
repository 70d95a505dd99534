"""The `hidec` command: argument parsing and printing. Heavy imports wait until a command runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.cli import (
    calibrate,
    dataset,
    evaluate,
    export,
    init,
    metric,
    predict,
    push,
    taxonomy,
    train,
    update,
)

COMMANDS = {
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "taxonomy": taxonomy,
    "calibrate": calibrate,
    "init": init,
    "update": update,
    "export": export,
    "push": push,
    "dataset": dataset,
    "metric": metric,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake that the user can mend."""
    parser = argparse.ArgumentParser(prog="hidec", description="Put texts into a taxonomy.")
    parser.add_argument("--version", action="version", version=f"hidec {_version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    values = vars(parser.parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack the letters of a label.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            COMMANDS[values.pop("command")].run(**values)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (HidecError, OSError) as error:
        print(f"hidec: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("hidec: interrupted", file=sys.stderr)
        return 130
    return 0


def _version() -> str:
    try:
        return version("hidec")
    except PackageNotFoundError:
        return "(not installed)"


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"hidec: warning: {message}", file=sys.stderr)
