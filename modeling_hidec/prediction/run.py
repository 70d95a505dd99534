"""Streams a table through a model, a window of rows at a time, so that memory does not grow with the rows."""

import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.predictions import JsonLinesWriter, TableWriter
from modeling_hidec.data.rows import Record, Table
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.inference.predictor import WINDOW, Predictor
from modeling_hidec.outputs.files import check_output, explaining_full_disk, is_plain_file, replacing
from modeling_hidec.outputs.own_files import checkpoint_files, export_files
from modeling_hidec.prediction.journal import Journal
from modeling_hidec.prediction.processes import Processes, launched
from modeling_hidec.prediction.rows import RowReader
from modeling_hidec.progress import Progress

DELIMITERS = {".csv": ",", ".tsv": "\t"}
WINDOW_CHARACTERS = 2**23
"""A window of long documents ends early, so that memory does not grow with their length."""


class Window(NamedTuple):
    first_row: int
    records: list[Record]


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
        table = stack.enter_context(open_table(source, reading, "test"))
        journal = None
        if output and is_file:
            is_kept_whole = suffix in DELIMITERS and table.is_delimited and not table.has_title
            check_output(output, None if is_kept_whole else source)
            journal = stack.enter_context(Journal(output, processes.own))

        model = open_model(processes.device)
        reader = RowReader(model, table, reading, limits, options["explain"])
        progress = Progress(quiet or processes.own > 0)
        if len(table.columns) > 1:
            progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")
        if model.config.calibration and not model.is_calibrated:
            progress.say("This model's scores are not calibrated. `hidec calibrate` fits them to labelled rows.")
        job = _Job(model, table, reader, DELIMITERS.get(suffix), options)
        windows = _windows(table, Progress(progress.quiet or (not output and sys.stdout.isatty())))
        if journal is not None:
            with explaining_full_disk(journal.output):
                _write_file(job, windows, journal, processes, progress)
            return
        file = (
            stack.enter_context(open(output, "w", encoding="utf-8", errors="replace", newline=""))
            if output
            else sys.stdout
        )
        file.write(job.header)
        for window in windows:
            file.write(job.answer(window))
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
        self.header, self._fingerprint = self._drain(), _fingerprint(model.folder)

    def answer(self, window: Window) -> str:
        rows = [self.reader.read(self.model, record) for record in window.records]
        answers = self.model.predict(rows, **self.options)
        for number, (record, own) in enumerate(zip(window.records, answers, strict=True), window.first_row):
            self._writer.write(number, record, own)
        return self._drain()

    def digest(self, window: Window) -> str:
        """Equal only where the output would be."""
        rows = [row for _, row in window.records]
        facts = self._fingerprint, self.options, vars(self.reader), self.header, window.first_row, rows
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _drain(self) -> str:
        text = self._text.getvalue()
        self._text.seek(0)
        self._text.truncate()
        return text


def _fingerprint(folder: Path | None) -> object:
    """It changes with the sizes and times of the model's files. A Hub model's folder is named after its commit."""
    assert folder is not None
    files = [folder / name for name in sorted(checkpoint_files(folder) | export_files(folder))]
    return folder.resolve().name, [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _windows(table: Table, progress: Progress) -> Iterator[Window]:
    window = Window(0, [])
    characters = 0
    with progress.bar("Predicting", None, "text") as bar:
        for number, record in enumerate(table.records()):
            window.records.append(record)
            characters += sum(len(cell) for cell in record[1].values() if isinstance(cell, str))
            if len(window.records) == WINDOW or characters >= WINDOW_CHARACTERS:
                yield window
                bar.update(len(window.records))
                window = Window(number + 1, [])
                characters = 0
        if window.records:
            yield window


def _write_file(
    job: _Job, windows: Iterator[Window], journal: Journal, processes: Processes, progress: Progress
) -> None:
    digests = []
    kept = 0
    for number, window in enumerate(windows):
        digests.append(job.digest(window))
        if number % processes.total == processes.own:
            if journal.skip(digests[-1]):
                kept += len(window.records)
            else:
                journal.add(digests[-1], job.answer(window).encode("utf-8", "replace"))
    progress.say(f"Resumed: {kept:,} rows were already answered." if kept else "")
    processes.wait()
    if processes.own == 0:
        with replacing(journal.output) as draft, draft.open("wb") as file:
            file.write(job.header.encode("utf-8", "replace"))
            file.writelines(journal.gather(digests, processes.total))
        journal.clear()
    processes.wait()
