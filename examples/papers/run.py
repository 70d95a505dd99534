"""One of the papers' runs, on your copy of its corpus.

Run `python examples/papers/run.py RUN FOLDER --output DIR`. It trains with the `paper` recipe and
prints the test scores. Other flags go to `hidec train`.
"""

import argparse
import json
import os
import sys
import tempfile
import tomllib
from pathlib import Path

from corpora import READERS, Corpus, Row

from constrained_generation import HidecError
from modeling_hidec.cli import main as hidec

RUNS = tomllib.loads(Path(__file__).with_name("runs.toml").read_text("utf-8"))
READING_FLAGS = ["--label-lists=labels", "--label-separator=none"]
PAPER_FLAGS = ["--recipe=paper", "--no-single-path"]


def write_rows(file: Path, rows: list[Row]) -> str:
    """Write JSON lines, and return the file's path."""
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def train_and_evaluate(corpus: Corpus, scratch: Path, output: str, flags: list[str]) -> int:
    """Returns the exit status."""
    taxonomy = str(scratch / "taxonomy.json")
    corpus.taxonomy.save(taxonomy)
    train = write_rows(scratch / "train", corpus.train)
    validation = write_rows(scratch / "validation", corpus.validation)
    test = write_rows(scratch / "test", corpus.test)

    files = [train, "--validation", validation, "--taxonomy", taxonomy, "--output", output]
    status = hidec(["train", *files, *READING_FLAGS, *PAPER_FLAGS, *flags])
    is_main_process = os.environ.get("RANK", "0") == "0"
    if status or not is_main_process:
        return status
    return hidec(["evaluate", output, test, *READING_FLAGS, "--json"])


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", required=True)
    given, user_flags = parser.parse_known_args(arguments)

    options = dict(RUNS[given.run])
    read_corpus = READERS[options.pop("corpus")]
    try:
        corpus = read_corpus(given.folder)
    except (HidecError, OSError) as error:
        parser.error(str(error))
    run_flags = [f"--{name}={value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as scratch:
        return train_and_evaluate(corpus, Path(scratch), given.output, [*run_flags, *user_flags])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
