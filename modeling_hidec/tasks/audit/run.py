"""One call from a labelled table to the rows that are most likely mislabelled."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from modeling_hidec.core.automation import SUGGESTIONS, Verdict
from modeling_hidec.core.decisions import answer_for
from modeling_hidec.data import sheet_columns
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.rows import Record, Records
from modeling_hidec.data.tables import Source, can_read_twice, open_table, sources_in
from modeling_hidec.hardware import named_device
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output
from modeling_hidec.tasks.audit.options import AuditOptions
from modeling_hidec.tasks.audit.suspects import WITNESSES, Suspect, find_suspects
from modeling_hidec.tasks.output.checks import check_holds_no_review, check_source_fits
from modeling_hidec.tasks.output.formats import WORKBOOK, suffix_of
from modeling_hidec.tasks.output.results import Contents, Result
from modeling_hidec.tasks.output.sheets import Sheet
from modeling_hidec.tasks.predict.like_cases import like_case
from modeling_hidec.training.building import from_encoder
from modeling_hidec.training.inputs import SINGLE_PATH_SHARE
from modeling_hidec.training.language import default_encoder

SUSPICION = "suspicion"
COPIES = "copies"
MAJORITY = 0.5
"""On multi-path data, the labels with this share of the votes are suggested together."""


@documents_options(AuditOptions, ReadOptions)
def audit(
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """List the rows that are most likely mislabelled, each judged by the other rows alone.

    Args:
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of rows or (text, labels) pairs.
        output: A sheet to correct them in, as .xlsx, .csv, .tsv or .jsonl.
        taxonomy: A `Taxonomy` or its file. By default the tree that the labels spell.

    Returns:
        The rows, worst first, as the sheet's lines of JSON would hold them.
    """
    auditing = take(AuditOptions, options)
    reading = take(ReadOptions, options, last=True)
    progress = Progress(quiet)
    device = named_device(auditing.device or None)
    if len(sources_in(data)) > 1:
        raise HidecError("An audit takes one table at a time, since it lists rows by their numbers.")
    [data] = sources_in(data)
    if suffix_of(output) == WORKBOOK:
        check_source_fits(data, reading, "train")
    if output:
        check_output(output, data, taxonomy)
        check_holds_no_review(output)

    given = Taxonomy.from_file(taxonomy) if isinstance(taxonomy, str | os.PathLike) else taxonomy
    tree, [examples] = with_taxonomy([read_examples(data, reading, "train", given)], given, progress)
    labels = examples.resolve(tree).to_lists()
    if len(set(examples.texts)) < 2:
        raise HidecError("An audit compares rows with each other, so it needs at least two different texts.")
    name = os.fspath(auditing.encoder or default_encoder(examples.texts, tree, progress))
    encoder = from_encoder("flat", name, tree).to(device)
    suspects = find_suspects(encoder, examples.texts, labels, auditing.rows, progress)

    table, text_columns = _suspects_table(data, examples, [suspect.row for suspect in suspects])
    contents = Contents(
        taxonomy=tree,
        single_path=bool(np.mean([len(nodes) <= 1 for nodes in labels]) >= SINGLE_PATH_SHARE),
        text_columns=text_columns,
        answers=False,
        suggestions=SUGGESTIONS,
        like_cases=WITNESSES,
        notes=[sheet_columns.GIVEN_LABEL, SUSPICION, COPIES],
    )
    results = [_result(tree, examples, labels, *pair) for pair in zip(suspects, table.records(), strict=True)]
    lines = Sheet(output, table, contents).write(results)
    doubted = sum(suspect.suspicion > 0 for suspect in suspects)
    saved = f" Saved in {output}." if output else ""
    progress.say(f"Rows to check: {len(suspects):,}, worst first. Similar rows contradict {doubted:,} of them.{saved}")
    return lines


def _suspects_table(data: Source, examples: Examples, rows: Sequence[int]) -> tuple[Records, list[str]]:
    """The rows with the user's own cells, and their text columns. A stream, or several tabs, give only texts."""
    if not can_read_twice(data) or len(examples.readings) > 1:
        records: list[Record] = [(examples.places[row], {"text": examples.texts[row]}) for row in rows]
        return Records.of("The data", records), ["text"]
    numbers = [examples.row_numbers[row] for row in rows]
    wanted = set(numbers)
    with open_table(data, examples.options, "train") as table:
        found = {number: record for number, record in enumerate(table.records()) if number in wanted}
    table.sample = [found[number] for number in numbers]
    table.rest = iter(())
    table.columns = list(dict.fromkeys([*table.columns, *(column for _, row in table.sample for column in row)]))
    return table, examples.text_columns


def _result(
    taxonomy: Taxonomy, examples: Examples, labels: list[list[int]], suspect: Suspect, record: Record
) -> Result:
    suggestions = [answer_for(taxonomy, taxonomy.route(node), score) for node, score in suspect.rivals]
    answers = [answer for answer in suggestions if answer["score"] >= MAJORITY]
    verdict = Verdict(answers, familiarity=None, is_foreign=False, suggestions=suggestions[:SUGGESTIONS])
    witnesses = [like_case(taxonomy, examples, row, labels[row], cosine) for row, cosine in suspect.witnesses]
    given = sheet_columns.BETWEEN_LABELS.join(join_path(taxonomy.path(node)) for node in labels[suspect.row])
    notes = {
        sheet_columns.GIVEN_LABEL: given or sheet_columns.NO_LABEL,
        SUSPICION: round(suspect.suspicion, 3),
        COPIES: suspect.copies,
    }
    return Result(examples.row_numbers[suspect.row], record, verdict, witnesses, notes)
