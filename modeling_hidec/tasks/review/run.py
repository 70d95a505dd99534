"""One call from an unlabelled table to a sheet of the rows that are most worth labelling."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.options import documents_options, take
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.core.text import readable
from modeling_hidec.data import sheet_columns
from modeling_hidec.data.corrections import text_key
from modeling_hidec.data.options import LimitColumns, TextOptions
from modeling_hidec.data.rows import Drawn, Record, Records
from modeling_hidec.data.tables import Source, open_table, sources_in
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.output.checks import check_holds_no_review
from modeling_hidec.tasks.output.formats import WORKBOOK, suffix_of
from modeling_hidec.tasks.output.results import Contents, Result
from modeling_hidec.tasks.output.sheets import Sheet
from modeling_hidec.tasks.output.workbook import check_fit
from modeling_hidec.tasks.predict.like_cases import EmbeddedExamples, embed_examples
from modeling_hidec.tasks.predict.rows import RowReader
from modeling_hidec.tasks.review.model_labels import replies_file, with_model_labels
from modeling_hidec.tasks.review.options import ReviewOptions
from modeling_hidec.tasks.review.picking import pick_rows, sample_stream


class Candidate(NamedTuple):
    number: int
    record: Record
    text: str


@documents_options(ReviewOptions, OpenOptions, TextOptions)
def review(
    model: Model,
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    quiet: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Pick the rows that are most worth a person's time, and write them as a sheet that `train` reads back.

    Args:
        model: A loaded model, the folder of a checkpoint, or a Hub id.
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of texts or rows.
        output: The sheet, as .xlsx, .csv, .tsv or .jsonl.

    Returns:
        The sheet's rows, as its lines of JSON would hold them. The picked ones come first, the most useful at the top.
    """
    choosing = take(ReviewOptions, options)
    opening = take(OpenOptions, options)
    reading = take(TextOptions, options, last=True)
    progress = Progress(quiet)
    is_workbook = suffix_of(output) == WORKBOOK
    if choosing.llm is not None:
        import_extra("openai", "llm")
        if not output:
            raise HidecError("--llm needs --output, beside which the replies are kept until the sheet is saved.")
    if output:
        check_output(output, data, *sources_in([] if choosing.examples is None else choosing.examples))
        check_holds_no_review(output)

    with open_table(data, reading, "test") as table:
        classifier = open_model(model, opening.device, opening.revision)
        reader = RowReader(classifier, table, reading, LimitColumns(), verbatim=False)
        progress.say(f"{table.name}: texts from {', '.join(map(repr, reader.columns))}.")
        labelled = None
        if choosing.examples is not None:
            labelled = embed_examples(
                classifier, choosing.examples, choosing.examples_label_column, reader.columns, progress
            )
        candidates = _candidates(classifier, table, reader, labelled)
        pool, total = sample_stream(candidates, max(choosing.pool, choosing.rows), choosing.seed)
    if not pool:
        raise HidecError(f"{table.name} has no text that is not already among the examples.")
    if is_workbook:
        check_fit(candidate.record for candidate in pool)

    contents = Contents(
        taxonomy=classifier.taxonomy,
        single_path=classifier.config.decides_one_path,
        text_columns=reader.columns,
        answers=False,
        suggestions=choosing.top_k,
        like_cases=choosing.similar,
        notes=[sheet_columns.CHOSEN, sheet_columns.LABELLED_BY],
    )
    sheet = Sheet(output, table, contents)
    results = _choose(classifier, pool, labelled, choosing, progress)
    drawn = min(choosing.random, len(pool))
    picked = len(results) - drawn
    if output and choosing.llm is not None and choosing.llm_model is not None:
        # The random rows are left to a person, since only then can they back a promise.
        texts = [readable(reader.read(classifier, result.record)["text"]) for result in results[:picked]]
        journal = replies_file(output)
        results[:picked] = with_model_labels(
            classifier, results[:picked], texts, sheet.format, choosing.llm, choosing.llm_model, journal
        )
        lines = sheet.write(results)
        journal.unlink(missing_ok=True)
    else:
        lines = sheet.write(results)

    uses = {"picked to teach the model": picked, "drawn at random to check the model": drawn}
    chosen = " and ".join(f"{count:,} are {use}" for use, count in uses.items() if count)
    progress.say(f"Of {total:,} unlabelled rows, {chosen}.")
    if output:
        progress.say(f"Saved in {output}. Fill in the column reviewed_label, and give the sheet to `hidec train`.")
    return lines


def _candidates(
    model: Predictor, table: Records, reader: RowReader, labelled: EmbeddedExamples | None
) -> Iterator[Candidate]:
    """The rows that have a text, and one that is not yet labelled."""
    known = set(map(text_key, labelled.examples.texts)) if labelled else set()
    for number, record in enumerate(table.records()):
        text = reader.read(model, record)["text"]
        if (key := text_key(text)) and key not in known:
            yield Candidate(number, record, text)


def _choose(
    model: Predictor,
    pool: list[Candidate],
    labelled: EmbeddedExamples | None,
    choosing: ReviewOptions,
    progress: Progress,
) -> list[Result]:
    """The `pool` is in a random order, so its first rows are a random sample, whatever is picked from the rest.

    A text is drawn as often as it comes. None of its copies is picked, since the model would learn it. Nor is
    a text that the model cannot read, or whose answer is known.
    """
    drawn = min(choosing.random, len(pool))
    draw = hashlib.sha256(ascii([(own.number, own.text) for own in pool]).encode()).hexdigest()[:12]
    drawn_texts = {text_key(candidate.text) for candidate in pool[:drawn]}
    rest = pool[drawn:] if choosing.rows > drawn else []
    others = [candidate.text for candidate in rest]
    is_open = model.has_text(model.tokenize(others)) & (model.known_labels(others).counts() == 0)
    pool = pool[:drawn] + [own for own in compress(rest, is_open) if text_key(own.text) not in drawn_texts]
    if not pool:
        raise HidecError("Nothing is left to label: each text is unreadable or already known. Check --text-column.")
    texts = [candidate.text for candidate in pool]
    parts = progress.in_parts("Predicting", texts, WINDOW)
    assess = partial(model.assess, suggest=True, top_k=choosing.top_k, with_embeddings=True)
    verdicts = [verdict for part in parts for verdict in assess(part)]
    vectors = np.array([verdict.embedding for verdict in verdicts])
    doubts = np.array([1 - (verdict.confidence or 0.0) for verdict in verdicts])
    # The random rows are kept for the promise, and teach nothing.
    known = labelled.vectors if labelled else vectors[:0]
    picked = pick_rows(vectors[drawn:], doubts[drawn:], known, choosing.rows - drawn)

    positions = [drawn + position for position in picked] + list(range(drawn))
    like_cases: list[Any] = [()] * len(positions)
    if labelled and choosing.similar:
        like_cases = labelled.near(vectors[positions], choosing.similar)
    results = []
    for position, cases in zip(positions, like_cases, strict=True):
        how = sheet_columns.RANDOM if position < drawn else sheet_columns.PICKED
        notes = {sheet_columns.CHOSEN: how, sheet_columns.LABELLED_BY: None}
        number, record, _ = pool[position]
        in_draw = Drawn(draw, position) if position < drawn else None
        results.append(Result(number, record, verdicts[position], cases, notes, in_draw))
    return results
