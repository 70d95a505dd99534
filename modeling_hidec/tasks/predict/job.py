"""Turns a table's rows into results, a window at a time, so that memory does not grow with the rows."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Floats
from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.input_rows import TextRow
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.data.formats import WITH_VARIANTS
from modeling_hidec.data.rows import Record, Records
from modeling_hidec.manifest.parts import model_files
from modeling_hidec.progress import Progress
from modeling_hidec.storage.encoders import StaticEncoder
from modeling_hidec.storage.runtime import Runtime, usable_cores
from modeling_hidec.tasks.output.formats import Format
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Result
from modeling_hidec.tasks.predict.fallback import SECOND, Fallback
from modeling_hidec.tasks.predict.like_cases import EmbeddedExamples
from modeling_hidec.tasks.predict.repeats import Repeats
from modeling_hidec.tasks.predict.rows import RowReader
from modeling_hidec.tasks.predict.summary import count_results
from modeling_hidec.tasks.predict.workers import Workers

WINDOW_CHARACTERS = 2**23
"""A window of long documents ends early, so that memory does not grow with their length."""
WINDOWS_AHEAD = 6
"""For each worker, so that nobody waits for another."""
NOT_ASKED = Verdict([], familiarity=None, is_foreign=False)


class Window(NamedTuple):
    first_row: int
    records: list[Record]
    is_skipped: list[bool]
    """As in `Result`."""


class _Asked(NamedTuple):
    """A window whose verdicts may still be under way."""

    window: Window
    positions: list[int]
    """Of the `rows` in the window."""
    rows: list[TextRow]
    verdicts: Callable[[], list[Verdict]]


def windows_of(table: Records, into: Into | None, progress: Progress) -> Iterator[Window]:
    has_variants = table.layout.name in WITH_VARIANTS
    window = Window(0, [], [])
    characters = 0
    with progress.bar("Predicting", None, "text") as bar:
        for number, record in enumerate(table.records()):
            _, cells = record
            is_variant = has_variants and table.layout.reason_to_leave_out(cells)
            window.records.append(record)
            window.is_skipped.append(bool(is_variant or (into and into.is_filled(cells))))
            characters += sum(len(cell) for cell in cells.values() if isinstance(cell, str))
            if len(window.records) == WINDOW or characters >= WINDOW_CHARACTERS:
                yield window
                bar.update(len(window.records))
                window = Window(number + 1, [], [])
                characters = 0
        if window.records:
            yield window


@dataclass
class Job:
    model: Predictor
    fallback: Fallback | None
    reader: RowReader
    options: dict[str, Any]
    """Those of `assess`."""
    format: Format
    into: Into | None
    examples: EmbeddedExamples | None
    like_cases: int

    def answer(self, windows: Iterable[Window]) -> Generator[tuple[Window, Counter[str], list[Result]], None, None]:
        """Each window in turn, with its counts and a result for each of its rows."""
        assess = partial((self.fallback or self.model).assess, with_embeddings=bool(self.examples), **self.options)
        is_light = isinstance(self.model, Runtime) and isinstance(self.model.encoder, StaticEncoder)
        needs_no_torch = not (self.fallback or self.options.get("explain"))
        with Workers(assess, usable_cores() if is_light and needs_no_torch else 1) as workers:
            repeats = Repeats(workers, self.options.get("rules"))
            asked = (self._asked(window, repeats) for window in windows)
            yield from map(self._finished, _taken_ahead(asked, WINDOWS_AHEAD * workers.count))

    def _asked(self, window: Window, repeats: Repeats) -> _Asked:
        asked = [at for at, is_skipped in enumerate(window.is_skipped) if not (self.into and is_skipped)]
        rows = [self.reader.read(self.model, window.records[at]) for at in asked]
        return _Asked(window, asked, rows, repeats.ask(rows))

    def _finished(self, pending: _Asked) -> tuple[Window, Counter[str], list[Result]]:
        window, asked, rows, verdicts = pending
        model = self.model
        results = [
            Result(window.first_row + at, record, NOT_ASKED, is_skipped=window.is_skipped[at])
            for at, record in enumerate(window.records)
        ]
        for at, verdict in zip(asked, verdicts(), strict=True):
            results[at] = results[at]._replace(verdict=verdict)
        texts = {at: row["text"] for at, row in zip(asked, rows, strict=True)}
        unanswered = [at for at in asked if not results[at].verdict.answers]
        has_text = model.has_text(model.tokenize([texts[at] for at in unanswered]))
        blank = set(compress(unanswered, ~has_text))
        if self.examples is not None:
            nearest = self.examples.near(self._embeddings(texts, results), self.like_cases) if asked else []
            for at, cases in zip(asked, nearest, strict=True):
                results[at] = results[at]._replace(like_cases=[] if at in blank else cases)
        return window, count_results(results, blank, model.config.decides_one_path), results

    def _embeddings(self, texts: dict[int, str], results: list[Result]) -> Floats:
        """A rule and the fallback leave none of the model's own, so only their rows are encoded here."""
        verdicts = {at: results[at].verdict for at in texts}
        vectors = {at: own.embedding for at, own in verdicts.items() if own.rule is None and own.answered_by != SECOND}
        if others := [at for at in texts if vectors.get(at) is None]:
            vectors.update(zip(others, self.model.embed_texts([texts[at] for at in others]), strict=True))
        return np.array([vectors[at] for at in texts])

    def digest(self, window: Window) -> str:
        """A hash of everything that the window's output depends on."""
        rows = [(place.rpartition(" ")[2], cells) for place, cells in window.records]  # Cells are filled by line.
        return hashlib.sha256(ascii((self._facts, window.first_row, rows, window.is_skipped)).encode()).hexdigest()

    @cached_property
    def _facts(self) -> object:
        known, rules = self.options.get("known"), self.options.get("rules")
        digests: dict[str, Any] = {"known": [hashlib.sha256(array).digest() for array in known or ()]}
        digests["rules"] = rules and [rules.digest, rules.columns, hash(tuple(hit.row for hit in rules.hits))]
        return (
            _fingerprint(self.model),
            self.fallback and (self.fallback.below, _fingerprint(self.fallback.slow)),
            self.options | digests,
            (self.reader.columns, {limit: column.name for limit, column in self.reader.limit_columns.items()}),
            (type(self.format).__name__, self.format.header),
            self.into and (self.into.column, self.into.example),
            self.examples and (self.like_cases, self.examples.digest()),
        )


def _taken_ahead(items: Iterable[_Asked], count: int) -> Iterator[_Asked]:
    """The same items, while the next `count` are already made. A failure comes only after the items before it."""
    waiting: deque[_Asked] = deque()
    try:
        for item in items:
            waiting.append(item)
            if len(waiting) > count:
                yield waiting.popleft()
    except Exception:
        yield from waiting
        raise
    yield from waiting


def _fingerprint(model: Predictor) -> object:
    """A value that changes with the sizes and times of a model's files, and with a Hub model's commit."""
    if model.folder is None:
        return None
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in model_files(model.folder)]
    return model.folder.resolve().name, files  # A Hub model's folder is named after its commit.
