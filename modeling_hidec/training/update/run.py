"""One call from a checkpoint and a new edition of its taxonomy to a new checkpoint."""

import os
import warnings
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from hub_cards.model_card import is_without_rows
from modeling_hidec.core.known import KNOWN_ROWS, NO_LABEL, UNSETTLED, Entries, KnownTable, key_of
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.known import Resolved, row_entries
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import load
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.storage.records import record_of
from modeling_hidec.storage.saving import save_checkpoint
from modeling_hidec.training.calibration import CHANGED_MODEL
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.known_answers import add_known_rows, mark_corrections, store_names
from modeling_hidec.training.lexicon_fit import EarlierLexicon
from modeling_hidec.training.split import copy_groups
from modeling_hidec.training.update.matching import Changes, LabelMapping, Match, match_nodes, read_mapping
from modeling_hidec.training.update.new_lexicon import update_lexicon
from modeling_hidec.training.update.new_vectors import fit_new_vectors, with_name_examples
from modeling_hidec.training.update.transfer import transfer, update_prototypes
from modeling_hidec.training.workspace import Workspace


@documents_options(OpenOptions, ReadOptions)
def update(
    model: HierarchicalClassifier | str | os.PathLike[str],
    taxonomy: Taxonomy | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    mapping: LabelMapping | None = None,
    examples: Source | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> tuple[HierarchicalClassifier, Changes]:
    """Save a model for `taxonomy` in `output`. Returns it, and the `added`, `renamed`, `moved` and `retired` nodes.

    Args:
        mapping: Old labels and what they are now, where ids or paths do not tell. A label that is split has a list.
            Or a file of these, such as a published concordance.
        examples: Texts and labels of the new edition, for its new nodes to start from.
    """
    opening = take(OpenOptions, options)
    reading = take(ReadOptions, options, last=True)
    progress = Progress(quiet)
    with Workspace(output, overwrite) as workspace:
        edition = taxonomy if isinstance(taxonomy, Taxonomy) else Taxonomy.from_file(taxonomy)
        given = Labelled([], [])
        known: Entries = {}
        old = load(model, opening.device, opening.revision) if isinstance(model, str | os.PathLike) else model
        record = record_of(old)
        pairs = read_mapping(mapping, old.taxonomy, edition, reading.exact_codes)
        if examples is not None:
            rows = read_examples(examples, reading, "train", edition, old.config.text_columns)
            _, [rows] = with_taxonomy([rows], edition, progress)
            given = Labelled(rows.texts, rows.resolve(edition).to_lists())
            known = row_entries([Resolved(rows, given.labels)], progress)
        match = match_nodes(old.taxonomy, edition, pairs)
        if match.added[:-1].all() and not pairs:
            raise HidecError("No new category matches an old one. Give a --mapping, or train a new model.")
        if given.texts and not (match.added | match.moved).any():
            raise HidecError("No category is new or moved. To teach these examples, use `hidec train --start-from`.")
        if any(old.taxonomy.descriptions) and not any(edition.descriptions):
            warnings.warn("The new edition has no descriptions, so the model loses the old ones.", stacklevel=2)

        new = transfer(old, match, given.texts, progress)
        corpus = Corpus(new, with_name_examples(match, given))
        if match.added.any() and old.prototypes is None:
            fit_new_vectors(new, match, corpus, progress)
        if old.prototypes is not None:
            update_prototypes(new, old, match, corpus.first(len(given.texts)), progress)
        if old.lexicon and old.config.lexicon_shape:
            earlier = EarlierLexicon(old.lexicon, old.config.lexicon_shape.rows)
            update_lexicon(new, earlier, match, corpus, copy_groups(given.texts, new.tokenize), progress)
        new.remember_texts(given.texts, old.knows_its_texts)
        if old.known_names:
            store_names(new, progress)
        if old.known_rows:
            new.store(KNOWN_ROWS, KnownTable.of(_surviving(old.known_rows.entries(), match))._asdict())
        if not old.config.follows_paper:
            add_known_rows(new, known)
            mark_corrections(new, old, {})

        changes = match.changes()
        if redescribed := int((match.reworded & ~match.renamed).sum()):
            progress.say(f"{redescribed:,} categories have other synonyms or another description.")
        has_changed = redescribed or any(changes.values())
        if has_changed and (old.is_trained or old.is_calibrated):
            new.set_calibration(new.calibration.expired())
            progress.say(CHANGED_MODEL)
        if has_changed and record:
            unseen = len(edition) if is_without_rows(record) and not given.texts else None
            record["data"]["training_rows"] += len(given.texts)
            record["data"] |= {"nodes": len(edition), "nodes_without_examples": unseen}
            record["scores"] = None
        save_checkpoint(new, record, workspace)
    progress.say(f"Saved in {workspace.output}.")
    return new, changes


def _surviving(entries: Entries, match: Match) -> Entries:
    """The known rows in the new edition. One that a new node may have a claim to is left to the model.

    That is a row that is a new node's name, one whose node is split or has new children, and one that had no label.
    """
    targets = match.targets.copy()
    for source, nodes in match.heirs.items():
        targets[source] = nodes[0] if len(nodes) == 1 else -1
    _, parents = match.new.parents_of((match.added | match.moved).nonzero()[0])
    is_split = np.isin(targets, parents)
    moves = {old: new for old, new in enumerate(targets.tolist()) if new >= 0 and not is_split[old]}
    moves |= {UNSETTLED: UNSETTLED} | ({} if match.added.any() else {NO_LABEL: NO_LABEL})
    added = match.added.nonzero()[0].tolist()
    new_names = {key_of(name) for node in added for name in (match.new.names[node], *match.new.synonyms[node])}
    return {
        key: tuple(sorted({moves[node] for node in nodes}))
        for key, nodes in entries.items()
        if key not in new_names and moves.keys() >= set(nodes)
    }
