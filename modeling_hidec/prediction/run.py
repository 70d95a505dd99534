"""Streams a table through a model, a window of rows at a time, so that memory does not grow with the rows."""

import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TextIO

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
UNWRITABLE_SUFFIXES = (".xlsx", ".xls", ".parquet", ".gz")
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
    """Write the answers for each row of `source` to `output`, or to standard output.

    Args:
        open_model: Takes a device. It is called last, so that a bad file is reported without waiting for torch.
        options: Keywords of the model's `predict`, with `explain` among them.
    """
    suffix = Path(output or "").suffix.lower()
    if suffix in UNWRITABLE_SUFFIXES:
        raise HidecError(f"Cannot write a {suffix} file. End --output in .csv, .tsv or .jsonl.")
    delimiter = DELIMITERS.get(suffix)
    is_file = output is not None and is_plain_file(output)
    with ExitStack() as stack:
        processes = stack.enter_context(launched())
        if processes.total > 1 and (not is_file or source == "-"):
            raise HidecError("Several processes need a file to read, and a file as --output.")
        table = stack.enter_context(open_table(source, reading, "test"))
        journal = None
        if output and is_file:
            # The output may replace the input only if it repeats every cell of it.
            repeats_input = delimiter is not None and table.is_delimited and not table.has_title
            check_output(output, None if repeats_input else source)
            journal = stack.enter_context(Journal(output, processes.rank))

        model = open_model(processes.device)
        reader = RowReader(model, table, reading, limits, verbatim=options["explain"])
        progress = Progress(quiet or processes.rank > 0)
        if len(table.columns) > 1:
            progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")
        if model.calibration.marks_answers and not model.is_calibrated:
            progress.say("This model's scores are not calibrated. `hidec calibrate` fits them to labelled rows.")

        job = _Job(model, table, reader, delimiter, options)
        prints_to_terminal = not output and sys.stdout.isatty()  # A bar would garble the answers.
        windows = _windows(table, Progress(progress.quiet or prints_to_terminal))
        if journal is not None:
            with explaining_full_disk(journal.output):
                _write_file(job, windows, journal, processes, progress)
        elif output:  # A pipe or a device, which cannot be resumed.
            with open(output, "w", encoding="utf-8", errors="replace", newline="") as stream:
                _write_stream(job, windows, stream)
        else:
            _write_stream(job, windows, sys.stdout)


class _Job:
    """Turns windows of rows into the text of the output: a table if there is a `delimiter`, else JSON lines."""

    def __init__(
        self, model: Predictor, table: Table, reader: RowReader, delimiter: str | None, options: dict[str, Any]
    ) -> None:
        self._model = model
        self._reader = reader
        self._options = options
        self._buffer = io.StringIO(newline="")
        self._writer: TableWriter | JsonLinesWriter
        if delimiter:
            self._writer = TableWriter(self._buffer, model.taxonomy, table, delimiter, options["explain"])
        else:
            self._writer = JsonLinesWriter(self._buffer, model.taxonomy, options["explain"])
        self.header = self._take_buffer()
        self._fingerprint = _fingerprint(model.folder)

    def answer(self, window: Window) -> str:
        rows = [self._reader.read(self._model, record) for record in window.records]
        answers_by_row = self._model.predict(rows, **self._options)
        for offset, (record, answers) in enumerate(zip(window.records, answers_by_row, strict=True)):
            self._writer.write(window.first_row + offset, record, answers)
        return self._take_buffer()

    def digest(self, window: Window) -> str:
        """A hash of everything that the window's output depends on."""
        rows = [cells for _, cells in window.records]
        facts = (
            self._fingerprint,
            self._options,
            vars(self._reader),
            self.header,
            window.first_row,
            rows,
        )
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _take_buffer(self) -> str:
        """What the writer has written since the last call."""
        text = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return text


def _fingerprint(folder: Path | None) -> object:
    """A value that changes with the sizes and times of a model's files, and with a Hub model's commit."""
    assert folder is not None
    files = []
    for name in sorted(checkpoint_files(folder) | export_files(folder)):
        status = (folder / name).stat()
        files.append((name, status.st_size, status.st_mtime_ns))
    return folder.resolve().name, files  # A Hub model's folder is named after its commit.


def _windows(table: Table, progress: Progress) -> Iterator[Window]:
    window = Window(first_row=0, records=[])
    characters = 0
    with progress.bar("Predicting", None, "text") as bar:
        for number, record in enumerate(table.records()):
            window.records.append(record)
            _, cells = record
            characters += sum(len(cell) for cell in cells.values() if isinstance(cell, str))
            if len(window.records) == WINDOW or characters >= WINDOW_CHARACTERS:
                yield window
                bar.update(len(window.records))
                window = Window(first_row=number + 1, records=[])
                characters = 0
        if window.records:
            yield window


def _write_stream(job: _Job, windows: Iterator[Window], stream: TextIO) -> None:
    stream.write(job.header)
    for window in windows:
        stream.write(job.answer(window))
        stream.flush()


def _write_file(
    job: _Job, windows: Iterator[Window], journal: Journal, processes: Processes, progress: Progress
) -> None:
    """The processes answer the windows in turn, each into its journal. The main one then joins the journals."""
    digests = []
    resumed_rows = 0
    for number, window in enumerate(windows):
        digest = job.digest(window)
        digests.append(digest)
        if number % processes.total != processes.rank:
            continue
        if journal.skip(digest):
            resumed_rows += len(window.records)
        else:
            journal.add(digest, job.answer(window).encode("utf-8", "replace"))
    if resumed_rows:
        progress.say(f"Resumed: {resumed_rows:,} rows were already answered.")

    processes.wait()
    if processes.rank == 0:
        with replacing(journal.output) as draft, draft.open("wb") as file:
            file.write(job.header.encode("utf-8", "replace"))
            file.writelines(journal.gather(digests, processes.total))
        journal.clear()
    processes.wait()
