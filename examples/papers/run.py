"""One of the papers' runs, on your copy of its corpus: `python examples/papers/run.py RUN FOLDER --output DIR`.

It trains with the `paper` recipe and prints the test scores. Other flags go to `hidec train`.
"""

import argparse
import json
import os
import sys
import tempfile
import tomllib
from pathlib import Path

from corpora import READERS

from constrained_generation import HidecError
from modeling_hidec.cli import main as hidec

RUNS = tomllib.loads(Path(__file__).with_name("runs.toml").read_text("utf-8"))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", required=True)
    given, flags = parser.parse_known_args(arguments)
    options = dict(RUNS[given.run])
    try:
        taxonomy, splits = READERS[options.pop("corpus")](given.folder)
    except (HidecError, OSError) as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as scratch:
        train, validation, test, labels = (
            f"{scratch}/{name}" for name in ("train", "validation", "test", "taxonomy.json")
        )
        taxonomy.save(labels)
        for file, rows in zip((train, validation, test), splits, strict=True):
            Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = [train, "--validation", validation, "--taxonomy", labels, "--output", given.output]
        reading = ["--label-lists=labels", "--label-separator=none"]
        own = ["--recipe=paper", "--no-single-path", *(f"--{name}={value}" for name, value in options.items())]
        status = hidec(["train", *files, *reading, *own, *flags])
        return status or (
            os.environ.get("RANK", "0") == "0" and hidec(["evaluate", given.output, test, *reading, "--json"])
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
