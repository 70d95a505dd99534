"""Calibrates a saved model again, on other data."""

import math
import os
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.options import documents_options, take
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.rule_table import Hit
from modeling_hidec.core.ruled_paths import are_narrowed
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import KeepingCells, ReadOptions
from modeling_hidec.data.rule_files import read_rules
from modeling_hidec.data.tables import Source
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import load
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.storage.records import record_of
from modeling_hidec.storage.saving import save_checkpoint
from modeling_hidec.training.calibration import fit_calibration, with_evidence
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.split import LEAST, ValidationRoles, copy_groups, is_learnt, set_aside
from modeling_hidec.training.validation import with_lowest_threshold
from modeling_hidec.training.workspace import Workspace

LEAST_SUSPECT_GAIN = 3.0
"""Points above the model's earlier validation."""

Share = tuple[float, int]
"""A score in percent, and the number of rows behind it."""


@documents_options(OpenOptions, ReadOptions)
def calibrate(
    model: HierarchicalClassifier | str | os.PathLike[str],
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    unseen: bool = False,
    rules: Source | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> HierarchicalClassifier:
    """Fit a model's probabilities, threshold and promise to labelled rows, and return it.

    Rows that it was trained on are left out.

    A checkpoint's folder is changed in place, unless `output` names another. A loaded model is changed in memory,
    and saved only to an `output`.

    Args:
        unseen: Vouch that the rows are new to a model that has no record of its training texts.
        rules: Also measure the promises with these rules, for runs of `predict` that have the same.
    """
    opening = take(OpenOptions, options)
    reading = take(ReadOptions if rules is None else KeepingCells, options, last=True)
    if reading.weight_column:
        raise HidecError("A promise counts each row once, so calibrate takes no --weight-column.")
    progress = Progress(quiet)
    if not isinstance(model, str | os.PathLike) and output is None:
        _fit(model, data, rules, reading, record_of(model), unseen, progress)
        return model
    classifier = load(model, opening.device, opening.revision) if isinstance(model, str | os.PathLike) else model
    in_place = output is None
    if in_place and not os.path.isdir(classifier.name_or_path):
        raise HidecError(f"{model} is on the Hub, and cannot be changed in place. Give --output.")
    with Workspace(output or classifier.name_or_path, overwrite or in_place) as workspace:
        record = record_of(classifier)
        scores = _fit(classifier, data, rules, reading, record, unseen, progress)
        if record:
            record |= {"scores": scores, "threshold": classifier.calibration.threshold}
        save_checkpoint(classifier, record, workspace)
    progress.say(f"Saved in {workspace.output}.")
    return classifier


def _fit(
    model: HierarchicalClassifier,
    data: Source,
    rules: Source | None,
    reading: ReadOptions,
    record: dict[str, Any],
    unseen: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Returns the scores to record."""
    taxonomy = model.taxonomy
    examples = read_examples(data, reading, "validation", taxonomy, model.config.text_columns)
    _, [examples] = with_taxonomy([examples], taxonomy, progress)
    table = None if rules is None else read_rules(rules, taxonomy, examples.cells, exact_codes=reading.exact_codes)
    hits = model.hits_of(table, examples.texts, examples.cells) if table else []
    rows = Labelled(examples.texts, examples.resolve(taxonomy).to_lists(), examples.origins)
    groups = copy_groups(rows.texts, model.tokenize)
    is_new = ~is_learnt(model, rows.texts, groups)
    rows = rows.where(is_new)
    groups = groups[is_new]
    learnt = f"The model was trained on {np.count_nonzero(~is_new):,} of the {len(is_new):,} rows, which are left out."
    if len(groups) < LEAST:
        cause = f"There are only {len(groups)} rows." if is_new.all() else learnt
        raise HidecError(f"{cause} Calibration needs at least {LEAST} rows that the model has not seen.")
    if not is_new.all():
        progress.say(learnt)

    roles = ValidationRoles(set_aside(groups, seed=0, origins=rows.origins), groups, examples.unchecked)
    hits = list(compress(compress(hits, is_new), roles.tests))
    if table and table.narrows and hits and not are_narrowed(hits).any():
        raise HidecError(
            "None of the rows that back the promise matches a rule that leaves a choice to the model, so these rules "
            f"cannot be measured. Give labelled rows with {quoted(table.columns)} filled in. Nothing was changed."
        )
    before = model.calibration
    scores = fit_calibration(Corpus(model, rows), rows.digest(), roles, tune=not model.config.follows_paper)
    if not (unseen or model.knows_its_texts):
        recorded = record.get("scores")
        pairs = [(_share_right(model.calibration), _share_right(before))]
        pairs += [((scores["micro_f1"], scores["rows"]), recorded and (recorded["micro_f1"], recorded["rows"]))]
        if any(new and old and _is_far_above(new, old) for new, old in pairs):
            model.set_calibration(before)
            raise HidecError(
                "The model does far better on these rows than in its validation, so it was probably trained on them. "
                "It has no record of its training texts. Give rows that it has not seen, or add --unseen if these "
                "are such rows. Nothing was changed."
            )
    progress.say(model.precision_promise.describe())
    progress.say(model.automation_promise.describe())
    if table and hits:
        _measure_rules(model, rows, roles, hits, table.digest)
        progress.say(f"With the rules: {model.automation_promise.under(table).describe()}")
    return scores


def _measure_rules(
    model: HierarchicalClassifier, rows: Labelled, roles: ValidationRoles, hits: list[Hit | None], digest: str
) -> None:
    """Add to each promise how its rows fare with the rules. A drawn row that nobody labelled counts as wrong."""
    tested = rows.where(roles.tests)
    rule = with_lowest_threshold(model.rule()).for_search(with_confidence=True)
    [paths] = model.paths_of(tested.texts, [rule], hides_held_out=True, hits=hits)
    gold = NodeSets.from_lists(tested.labels).with_ancestors(model.taxonomy)
    own_roles = ValidationRoles(np.ones(gold.size, bool), roles.groups[roles.tests], [None] * len(roles.unchecked))
    plain = model.calibration
    ruled = with_evidence(model, paths, gold, own_roles)
    kinds = ("evidence", "automation")
    both = {kind: getattr(plain, kind) | {"ruled": {digest: getattr(ruled, kind)}} for kind in kinds}
    model.set_calibration(replace(plain, **both))


def _share_right(calibration: Calibration) -> Share | None:
    """Of the answers behind its promise. Unlike the record of a training, this goes wherever the model is saved."""
    evidence = calibration.automation or calibration.evidence
    if not evidence or not (answers := evidence["answers"][-1]):
        return None
    return 100 - 100 * evidence["wrong"][-1] / answers, answers


def _is_far_above(new: Share, old: Share) -> bool:
    """By over two standard errors."""
    (new_score, new_rows), (old_score, old_rows) = new, old
    pooled = (new_score * new_rows + old_score * old_rows) / (new_rows + old_rows)
    variance = pooled * max(0, 100 - pooled) * (1 / new_rows + 1 / old_rows)
    return new_score - old_score > max(LEAST_SUSPECT_GAIN, 2 * math.sqrt(variance))
