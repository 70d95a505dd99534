"""Stores a model's known answers, and adds corrections to a model whose weights are to stay as they are."""

from dataclasses import asdict, replace
from itertools import compress
from typing import Any

import numpy as np

from constrained_generation.files.messages import quoted
from modeling_hidec.core.known import (
    CORRECTED,
    CORRECTIONS,
    KNOWN_NAMES,
    KNOWN_ROWS,
    UNSETTLED,
    Corrections,
    Entries,
    KnownTable,
    key_of,
    quantised,
    replaced,
)
from modeling_hidec.data.known import name_entries
from modeling_hidec.data.sheet_columns import MODEL
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.records import record_of
from modeling_hidec.training.inputs import Inputs
from modeling_hidec.training.settings import Settings

MOST_CORRECTIONS = 100
"""More new rows than this, and than a tenth of the model's own, are worth new weights."""
CENTRE_NAMES = 256
"""The centre of the embeddings is the mean of up to this many names."""


def store_names(model: HierarchicalClassifier, progress: Progress, rows: Entries | None = None) -> None:
    model.store(KNOWN_NAMES, KnownTable.of(name_entries(model.taxonomy, progress, rows))._asdict())


def add_known_rows(model: HierarchicalClassifier, entries: Entries) -> None:
    """They replace any earlier ones of the same texts."""
    if entries:
        earlier = model.known_rows.entries() if model.known_rows else {}
        model.store(KNOWN_ROWS, KnownTable.of(replaced(earlier, entries))._asdict())


def are_corrections(start: HierarchicalClassifier, inputs: Inputs, settings: Settings) -> bool:
    """Whether fitting the weights to these rows would cost more than it brings, and nothing else was asked for.

    It would end a promise that the rows cannot renew. And a network without a closed form would forget its old rows.
    """
    rows = inputs.train + inputs.taught
    plain = Settings(
        model=settings.model,
        encoder=settings.encoder,
        start_from=settings.start_from,
        recipe="instant" if start.config.is_static else None,
        seed=settings.seed,
        single_path=start.config.single_path,
        mixed_precision=settings.mixed_precision,
    )
    asks_for_more = replace(settings, single_path=inputs.single_path) != plain or inputs.taxonomy != start.taxonomy
    if asks_for_more or inputs.validation.texts or inputs.abbreviations or MODEL in rows.origins:
        return False
    has_promise = start.is_calibrated and start.calibration.evidence is not None
    is_at_risk = (has_promise or not start.config.reads_words) and not start.config.follows_paper
    return is_at_risk and _are_few(start, len(rows.texts))


def _are_few(start: HierarchicalClassifier, rows: int) -> bool:
    own_rows = max(len(start.training_digests), record_of(start).get("data", {}).get("training_rows", 0))
    return rows <= max(MOST_CORRECTIONS, own_rows // 10)


def mark_corrections(model: HierarchicalClassifier, start: HierarchicalClassifier, entries: Entries) -> None:
    """Those of `start`, and these entries if they are few."""
    new = np.array([key.digest for key in entries] if _are_few(start, len(entries)) else [], np.int64)
    if model.known_rows and len(digests := np.union1d(start.corrected_digests, new)):
        model.store(CORRECTED, {"digests": digests})


def add_corrections(
    model: HierarchicalClassifier, inputs: Inputs, card: CardOptions, progress: Progress
) -> dict[str, Any]:
    """Returns the model's record, whose scores still hold."""
    texts = inputs.train.texts + inputs.taught.texts
    add_known_rows(model, inputs.known)
    _add_embeddings(model, texts, inputs.known)
    model.remember_texts(texts, model.knows_its_texts)
    is_known = model.known_labels(texts).counts() > 0
    if not is_known.all():
        progress.say(
            "These corrections cannot take effect, as they have no text or more labels than the model can give: "
            f"{quoted(dict.fromkeys(compress(texts, ~is_known)))}. Give each one label, in a later file."
        )
    progress.say(
        f"{is_known.sum():,} corrections: these texts, and texts very like them, now get their labels. "
        "Other answers stay as they are. To learn more from them, train on all your files together."
    )
    if model.is_calibrated:
        progress.say(model.automation_promise.describe())
    if record := record_of(model):
        record["data"]["corrections"] = record["data"].get("corrections", 0) + len(texts)
        record["card"] = record.get("card", {}) | {name: value for name, value in asdict(card).items() if value}
    return record


def _add_embeddings(model: HierarchicalClassifier, texts: list[str], entries: Entries) -> None:
    is_read = model.has_text(model.tokenize(texts))
    keys = {key_of(text): text for text, is_useful in zip(texts, is_read, strict=True) if is_useful}
    settled = {key: text for key, text in keys.items() if key and UNSETTLED not in entries.get(key, (UNSETTLED,))}
    if not settled:
        return
    digests, marks = np.array(list(settled), np.int64).T
    columns = [digests.copy(), marks.copy(), quantised(model.embed_texts(list(settled.values())))]
    if earlier := model.corrections:
        columns = [np.concatenate(pair) for pair in zip(earlier, columns, strict=False)]
    names = model.taxonomy.names
    centre = quantised(model.embed_texts(names[:: 1 + len(names) // CENTRE_NAMES]).mean(0))
    model.store(CORRECTIONS, Corrections(columns[0], columns[1], columns[2], centre)._asdict())
