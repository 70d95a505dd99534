"""Streams a table through a model, a window of rows at a time, so that memory does not grow with the rows."""

import hashlib
import inspect
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.options import documents_options, take
from modeling_hidec.core.automation import SUGGESTIONS
from modeling_hidec.core.known import KnownTable
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.data.known import read_index, row_entries
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.rows import Record, Records
from modeling_hidec.data.tables import Source, open_table, sources_in
from modeling_hidec.manifest.parts import is_export, model_files
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output, explaining_full_disk, is_plain_file, is_read_from, replacing
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.output.checks import check_holds_no_review, check_source_fits, is_standard_input
from modeling_hidec.tasks.output.formats import DELIMITERS, WORKBOOK, Format, format_for, suffix_of
from modeling_hidec.tasks.output.in_place import InPlaceFormat, check_in_place
from modeling_hidec.tasks.output.results import Contents, Result, json_line
from modeling_hidec.tasks.predict.fallback import Fallback
from modeling_hidec.tasks.predict.like_cases import EmbeddedExamples, embed_examples
from modeling_hidec.tasks.predict.options import FallbackOptions, SimilarOptions
from modeling_hidec.tasks.predict.resuming import Journals, Processes, launched
from modeling_hidec.tasks.predict.rows import RowReader
from modeling_hidec.tasks.predict.summary import count_verdicts, report_counts

WINDOW_CHARACTERS = 2**23
"""A window of long documents ends early, so that memory does not grow with their length."""


class Window(NamedTuple):
    first_row: int
    records: list[Record]


@documents_options(OpenOptions, FallbackOptions, SimilarOptions, LimitColumns, TextOptions)
def predict(
    model: Model,
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    known: Source | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Classify a table as `hidec predict` does. It also takes the keywords of the model's `predict`.

    Args:
        model: A loaded model, the folder of a checkpoint or of an ONNX export, or a Hub id.
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of texts or rows.
        output: A .jsonl, .csv, .tsv or .xlsx file to stream the rows to. Nothing is then kept in memory.
        known: A table of texts and labels, or a filled sheet. In this run, these texts get these labels.

    Returns:
        Without an `output`, what each line of JSON would hold. With one, an empty list.
    """
    lines: list[dict[str, Any]] = []
    predict_table(model, data, output, options | {"known": known}, quiet, collected=None if output else lines)
    return lines


def predict_table(
    given_model: Model,
    source: Source,
    output: str | os.PathLike[str] | None,
    options: dict[str, Any],
    quiet: bool,
    collected: list[dict[str, Any]] | None = None,
    before_torch: Callable[[], None] = lambda: None,
) -> None:
    """Write the answers for each row of `source` to `output`, or else to `collected`, or else to standard output.

    Args:
        given_model: A saved one is opened last, so that a bad file is reported without waiting for torch.
        before_torch: As for `open_model`.
        options: Those of `predict`.
    """
    reading = take(TextOptions, options)
    limits = take(LimitColumns, options)
    opening = take(OpenOptions, options)
    similar = take(SimilarOptions, options)
    second = take(FallbackOptions, options)
    known = options.pop("known", None)
    if unknown := options.keys() - inspect.signature(Predictor.predict).parameters.keys():
        raise HidecError(f"There is no option {min(unknown)!r}.")
    suffix = suffix_of(output)
    is_file = output is not None and is_plain_file(output)
    if suffix == WORKBOOK and not is_file:
        raise HidecError(f"A workbook must be a file, and {output} is a pipe or a device.")
    with ExitStack() as stack:
        processes = stack.enter_context(launched())
        if processes.total > 1 and (not is_file or is_standard_input(source)):
            raise HidecError("Several processes need a file to read, and a file as --output.")
        if suffix == WORKBOOK:
            check_source_fits(source, reading)
        table = stack.enter_context(open_table(source, reading, "test"))
        journals = None
        own_file = None
        if output and is_file:
            if suffix in DELIMITERS and table.is_delimited and is_read_from(output, source):
                own_file = output
                check_in_place(table, reading, output)
            else:
                check_output(output, source)
                check_holds_no_review(output)
            for labelled in (similar.examples, known):
                if labelled is not None:
                    check_output(output, *sources_in(labelled))
            journals = stack.enter_context(Journals(output, processes.rank))

        if processes.device and isinstance(given_model, str | os.PathLike) and not is_export(given_model):
            opening = replace(opening, device=opening.device or processes.device)
        model = open_model(given_model, opening.device, opening.revision, before_torch)
        progress = Progress(quiet or processes.rank > 0)
        reader = RowReader(model, table, reading, limits, verbatim=options.get("explain", False))
        if len(table.columns) > 1:
            progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")
        if not model.is_calibrated:
            progress.say("The scores are only a rough guide, since no labelled rows have checked this model.")
        if known is not None:
            index = read_index(known, model.taxonomy, reader.columns, progress)
            options["known"] = KnownTable.of(row_entries([index], progress))
        fallback = None
        if second.fallback is not None:
            slow = open_model(second.fallback, opening.device, None, before_torch)
            fallback = Fallback.of(model, slow, second.fallback_below, options)
            progress.say(f"Rows with a confidence below {fallback.below:g} go to the fallback.")
        job = _Job(model, fallback, table, reader, suffix, own_file, options, similar, progress)

        prints_to_terminal = not output and collected is None and sys.stdout.isatty()  # A bar would garble that.
        windows = _windows(table, Progress(progress.quiet or prints_to_terminal))
        if journals is not None:
            with explaining_full_disk(journals.output):
                _write_file(job, windows, journals, processes, progress, resumes=model is not given_model)
        elif output:  # A pipe or a device, which cannot be resumed.
            job.format.save(job.texts(windows), Path(output))
        elif collected is not None:
            collected += [json_line(result, job.contents) for window in windows for result in job.results(window)]
        else:
            for text in job.texts(windows):
                print(text, end="", flush=True)
        if processes.rank == 0:
            report_counts(job.counts, progress)


class _Job:
    """Turns windows of rows into results, and counts them. `own_file` is the table's file, if that is the output."""

    def __init__(
        self,
        model: Predictor,
        fallback: Fallback | None,
        table: Records,
        reader: RowReader,
        suffix: str,
        own_file: str | os.PathLike[str] | None,
        options: dict[str, Any],
        similar: SimilarOptions,
        progress: Progress,
    ) -> None:
        self._model = model
        self._assess = (fallback or model).assess
        self._reader = reader
        automates = options.get("automate") is not None
        is_sheet = suffix == WORKBOOK or automates
        self._options = {**options, "suggest": is_sheet}
        self.contents = Contents(
            taxonomy=model.taxonomy,
            single_path=model.config.decides_one_path,
            text_columns=reader.columns,
            calibrated=model.is_calibrated and (fallback is None or fallback.slow.is_calibrated),
            explanations=options.get("explain", False),
            decisions=automates,
            has_fallback=fallback is not None,
            suggestions=(options.get("top_k") or SUGGESTIONS) if is_sheet else 0,
            like_cases=similar.similar or 0,
        )
        self.is_in_place = own_file is not None
        self.format: Format
        if own_file is None:
            self.format = format_for(suffix, table, self.contents)
        else:
            self.format = InPlaceFormat(table, self.contents, own_file)
        self.counts: Counter[str] = Counter()
        # A wrong option is reported before any work, and so are columns of limits under a promise.
        model.assess([{"text": "", "block": []}] if reader.limit_columns else [], **self._options)
        self._examples: EmbeddedExamples | None = None
        if similar.examples is not None:
            label_column = similar.examples_label_column
            self._examples = embed_examples(model, similar.examples, label_column, reader.columns, progress)
        self._facts = (
            model.folder and _fingerprint(model.folder),
            fallback and (fallback.below, fallback.slow.folder and _fingerprint(fallback.slow.folder)),
            self._options | {"known": [hashlib.sha256(array).digest() for array in options.get("known", ())]},
            vars(reader),
            self.format.header,
            self.contents.like_cases,
            self._examples and self._examples.digest(),
        )

    def results(self, window: Window) -> list[Result]:
        rows = [self._reader.read(self._model, record) for record in window.records]
        verdicts = self._assess(rows, **self._options)
        self.counts += count_verdicts(verdicts)
        numbers = range(window.first_row, window.first_row + len(rows))
        if self._examples is None:
            return list(map(Result, numbers, window.records, verdicts))
        texts = [row["text"] for row in rows]
        nearest = self._examples.near(self._model.embed_texts(texts), self.contents.like_cases)
        has_text = self._model.has_text(self._model.tokenize(texts))
        like_cases = [cases if is_read else [] for is_read, cases in zip(has_text, nearest, strict=True)]
        return list(map(Result, numbers, window.records, verdicts, like_cases))

    def texts(self, windows: Iterator[Window]) -> Iterator[str]:
        return (self.format.text(self.results(window)) for window in windows)

    def entry(self, window: Window) -> tuple[Counter[str], str]:
        """For the journal: the window's counts and its text."""
        results = self.results(window)
        return count_verdicts(result.verdict for result in results), self.format.text(results)

    def texts_of_entries(self, entries: Iterator[tuple[Counter[str], str]]) -> Iterator[str]:
        """It counts the rows anew, since earlier runs and other processes answered some of them."""
        self.counts.clear()
        for counts, text in entries:
            self.counts.update(counts)
            yield text

    def digest(self, window: Window) -> str:
        """A hash of everything that the window's output depends on."""
        rows = [cells for _, cells in window.records]
        return hashlib.sha256(ascii((self._facts, window.first_row, rows)).encode()).hexdigest()


def _fingerprint(folder: Path) -> object:
    """A value that changes with the sizes and times of a model's files, and with a Hub model's commit."""
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in model_files(folder)]
    return folder.resolve().name, files  # A Hub model's folder is named after its commit.


def _windows(table: Records, progress: Progress) -> Iterator[Window]:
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


def _write_file(
    job: _Job, windows: Iterator[Window], journals: Journals, processes: Processes, progress: Progress, resumes: bool
) -> None:
    """The processes answer the windows in turn, each into its journal. The main one then joins the journals.

    Args:
        resumes: False for a model in memory, which may differ from its files and so from an earlier run's.
    """
    digests = []
    resumed_rows = 0
    for number, window in enumerate(windows):
        digest = job.digest(window)
        digests.append(digest)
        if number % processes.total != processes.rank:
            continue
        if resumes and digest in journals.own:
            resumed_rows += len(window.records)
        else:
            journals.own.add(digest, job.entry(window))
    if resumed_rows:
        progress.say(f"Resumed: {resumed_rows:,} rows were already answered.")

    processes.wait()
    if processes.rank == 0:
        with replacing(journals.output) as draft:
            job.format.save(job.texts_of_entries(journals.gather(digests, processes.total)), draft)
            if not job.is_in_place:
                check_holds_no_review(journals.output)  # Somebody may have begun on it meanwhile.
        journals.clear()
    processes.wait()
