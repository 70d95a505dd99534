"""The `hidec` command: argument parsing and printing. Heavy imports wait until a command runs."""

import argparse
import gc
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import UnclearFileError
from modeling_hidec.cli import (
    audit,
    calibrate,
    dataset,
    evaluate,
    export,
    init,
    map,
    metric,
    predict,
    push,
    review,
    serve,
    taxonomy,
    train,
    update,
    workbench,
)
from modeling_hidec.cli.help_layout import lay_out_help
from modeling_hidec.tasks.predict.options import FindingsError

COMMANDS = {
    "workbench": workbench,
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "review": review,
    "audit": audit,
    "taxonomy": taxonomy,
    "calibrate": calibrate,
    "init": init,
    "update": update,
    "map": map,
    "export": export,
    "serve": serve,
    "push": push,
    "dataset": dataset,
    "metric": metric,
}
"""Each module has a docstring for its help, an `EXAMPLE`, `add_arguments(parser)` and `run(**arguments)`."""

QUIET_LIBRARIES = {"TRANSFORMERS_VERBOSITY": "error", "TQDM_DELAY": "5"}
"""transformers would report weights that a head does not use, and draw a bar even for a quick load or save.

The libraries read these when they are imported, so a command that needs none of them does not wait for that.
"""
OBJECTS_PER_COLLECTION = 50_000
"""At Python's own rate, looking for garbage among a table's rows takes a tenth of the time."""
HELP_COLUMNS = 78
USER_ERROR = 2
FINDINGS = 3
INTERRUPTED = 130
"""The exit status that a shell gives a program killed by SIGINT."""
PIPE_CLOSED = 141
"""The exit status that a shell gives a program killed by SIGPIPE."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake that the user can mend."""
    os.environ.update(QUIET_LIBRARIES | os.environ)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    values = vars(build_parser().parse_args(arguments))
    command = COMMANDS[values.pop("command")]
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack the letters of a label.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command.run(**values)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _discard_output()
        return PIPE_CLOSED
    except FindingsError as error:
        print(f"hidec: {error}", file=sys.stderr)
        return FINDINGS
    except UnclearFileError as error:
        typed = ["hidec", *(sys.argv[1:] if arguments is None else arguments)]
        print(f"hidec: error: {error.explain(typed)}", file=sys.stderr)
        return USER_ERROR
    except (HidecError, OSError) as error:
        print(f"hidec: error: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("hidec: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hidec",
        description="Sort texts into your categories.",
        epilog="To begin: hidec workbench FOLDER. For a command's flags: hidec COMMAND --help.",
    )
    parser.add_argument("--version", action="version", version=f"hidec {_version()}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.__doc__,
            description=textwrap.fill(command.__doc__ or "", HELP_COLUMNS),
            epilog=f"example:\n  {command.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,  # The example stays on one line, to be copied.
        )
        command.add_arguments(subparser)
        lay_out_help(subparser, name)
    return parser


def _version() -> str:
    try:
        return version("hidec")
    except PackageNotFoundError:
        return "(not installed)"


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    print(f"hidec: warning: {message}", file=sys.stderr)


def _discard_output() -> None:
    """Python flushes standard output when it exits, which would fail again on a closed pipe."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, sys.stdout.fileno())
