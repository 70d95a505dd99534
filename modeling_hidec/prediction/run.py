"""Streams a table through a model, a window of rows at a time, so that memory does not grow with the rows."""

import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError

from ..data.options import LimitColumns, TextOptions
from ..data.predictions import JsonLinesWriter, TableWriter
from ..data.rows import Record, Table
from ..data.tables import Source, open_table
from ..opening import EXPORT_FILE
from ..outputs import is_plain_file, replacing
from ..predictor import WINDOW, Predictor
from ..progress import Progress
from .journal import Journal
from .processes import Processes, launched
from .rows import RowReader

DELIMITERS = {".csv": ",", ".tsv": "\t"}
SETTINGS_FILES = ("config.json", "taxonomy.json", "tokenizer.json", EXPORT_FILE)


def predict_table(
    open_model: Callable[[str | None], Predictor],
    source: Source,
    output: str | None,
    reading: TextOptions,
    limits: LimitColumns,
    options: dict[str, Any],
    quiet: bool,
) -> None:
    """`open_model` takes a device. It is called last, so that a bad file is reported without waiting for torch."""
    suffix = Path(output or "").suffix.lower()
    if suffix in (".xlsx", ".xls", ".parquet", ".gz"):
        raise HidecError(f"Cannot write a {suffix} file. End --output in .csv, .tsv or .jsonl.")
    is_file = output is not None and is_plain_file(output)
    with ExitStack() as stack:
        processes = stack.enter_context(launched())
        if processes.total > 1 and (not is_file or source == "-"):
            raise HidecError("Several processes need a file to read, and a file as --output.")
        journal = stack.enter_context(Journal(output, processes.own)) if output and is_file else None
        table = stack.enter_context(open_table(source, reading, "test"))
        reader, progress = RowReader(table, reading, limits, options["explain"]), Progress(quiet or processes.own > 0)
        if len(table.columns) > 1:
            progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")

        model = open_model(processes.device)
        if model.config.calibration and not model.is_calibrated:
            progress.say("This model's scores are not calibrated. `hidec calibrate` fits them to labelled rows.")
        job = _Job(model, table, reader, DELIMITERS.get(suffix), options)
        windows = _windows(table, Progress(progress.quiet or (not output and sys.stdout.isatty())))
        if journal is not None:
            _write_file(job, windows, journal, processes, progress)
            return
        file = (
            stack.enter_context(open(output, "w", encoding="utf-8", errors="replace", newline=""))
            if output
            else sys.stdout
        )
        file.write(job.header)
        for records in windows:
            file.write(job.answer(records))
            file.flush()


class _Job:
    def __init__(
        self, model: Predictor, table: Table, reader: RowReader, delimiter: str | None, options: dict[str, Any]
    ) -> None:
        self.model, self.reader, self.options, self._text = model, reader, options, io.StringIO(newline="")
        self._writer = (
            TableWriter(self._text, model.taxonomy, table, delimiter, options["explain"])
            if delimiter
            else JsonLinesWriter(self._text, model.taxonomy, options["explain"])
        )
        self.header, self._fingerprint = self._drain(), _fingerprint(model.name_or_path, model.config)

    def answer(self, records: list[Record]) -> str:
        rows = [self.reader.read(self.model, record) for record in records]
        for record, answers in zip(records, self.model.predict(rows, **self.options), strict=True):
            self._writer.write(record, answers)
        return self._drain()

    def digest(self, records: list[Record]) -> str:
        """Equal only where the output would be."""
        facts = self._fingerprint, self.options, vars(self.reader), self.header, [row for _, row in records]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _drain(self) -> str:
        text = self._text.getvalue()
        self._text.seek(0)
        self._text.truncate()
        return text


def _fingerprint(source: str, config: Any) -> object:
    """It changes with the model's files: by their sizes and times, or on the Hub by their commit."""
    files = sorted(
        file
        for file in Path(source).glob("*")
        if file.suffix in (".safetensors", ".onnx") or file.name in SETTINGS_FILES
    )
    return getattr(config, "_commit_hash", None), [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files]


def _windows(table: Table, progress: Progress) -> Iterator[list[Record]]:
    records = table.records()
    with progress.bar("Predicting", None, "text") as bar:
        while window := list(islice(records, WINDOW)):
            yield window
            bar.update(len(window))


def _write_file(
    job: _Job, windows: Iterator[list[Record]], journal: Journal, processes: Processes, progress: Progress
) -> None:
    digests, kept = [], 0
    for number, records in enumerate(windows):
        digests.append(job.digest(records))
        if number % processes.total == processes.own:
            if journal.skip(digests[-1]):
                kept += len(records)
            else:
                journal.add(digests[-1], job.answer(records).encode("utf-8", "replace"))
    progress.say(f"Resumed: {kept:,} rows were already answered." if kept else "")
    processes.wait()
    if processes.own == 0:
        with replacing(journal.output) as draft, draft.open("wb") as file:
            file.write(job.header.encode("utf-8", "replace"))
            file.writelines(journal.gather(digests, processes.total))
        journal.clear()
    processes.wait()
