"""Calibrates a saved model again, on other data."""

import math
import os
import warnings
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import documents_options, take
from modeling_hidec.checkpoint.loading import load
from modeling_hidec.checkpoint.open_options import OpenOptions
from modeling_hidec.checkpoint.saving import record_of, save_checkpoint
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.inference.promise import describe_automation, describe_promise
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.calibration import fit_calibration
from modeling_hidec.training.copies import copy_groups
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.split import LEAST, assign_roles
from modeling_hidec.training.workspace import Workspace

LEAST_SUSPECT_GAIN = 3.0
"""Points of micro-F1 above the recorded validation."""


@documents_options(OpenOptions, ReadOptions)
def calibrate(
    model: HierarchicalClassifier | str | os.PathLike[str],
    data: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> HierarchicalClassifier:
    """Fit a model's probabilities, threshold and promise to labelled rows that it was not trained on, and return it.

    A checkpoint's folder is changed in place, unless `output` names another. A loaded model is changed in memory,
    and saved only to an `output`.
    """
    opening = take(OpenOptions, options)
    reading = take(ReadOptions, options, last=True)
    progress = Progress(quiet)
    if not isinstance(model, str | os.PathLike) and output is None:
        _fit(model, data, reading, record_of(model), progress)
        return model
    classifier = load(model, opening.device, opening.revision) if isinstance(model, str | os.PathLike) else model
    in_place = output is None
    if in_place and not os.path.isdir(classifier.name_or_path):
        raise HidecError(f"{model} is on the Hub, and cannot be changed in place. Give --output.")
    with Workspace(output or classifier.name_or_path, overwrite or in_place) as workspace:
        record = record_of(classifier)
        scores = _fit(classifier, data, reading, record, progress)
        if record:
            record |= {"scores": scores, "threshold": classifier.calibration.threshold}
        save_checkpoint(classifier, record, workspace)
    progress.say(f"Saved in {workspace.output}.")
    return classifier


def _fit(
    model: HierarchicalClassifier, data: Source, reading: ReadOptions, record: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Returns the scores to record."""
    taxonomy = model.taxonomy
    examples = read_examples(data, reading, "validation", taxonomy, model.config.text_columns)
    _, [examples] = with_taxonomy([examples], taxonomy, progress)
    if len(examples.texts) < LEAST:
        raise HidecError(f"Calibration needs at least {LEAST} rows, and there are {len(examples.texts)}.")
    rows = Labelled(examples.texts, examples.resolve(taxonomy).to_lists())
    tune = not model.config.follows_paper
    roles = assign_roles(examples.texts, copy_groups(examples.texts, model.tokenize), seed=0, origins=examples.origins)
    scores = fit_calibration(Corpus(model, rows), rows.digest(), roles, tune)
    progress.say(describe_promise(model.calibration, model.config.decides_one_path))
    progress.say(describe_automation(model.calibration))
    recorded = record.get("scores")
    if recorded and _is_far_above(scores, recorded):
        warnings.warn(
            f"These rows score a micro-F1 of {scores['micro_f1']:.1f}, far above the {recorded['micro_f1']:.1f} of the "
            "model's validation. If it was trained on them, its scores are now too sure and no promised precision "
            "holds. Calibrate again on rows that it has not seen.",
            stacklevel=3,
        )
        return recorded | {"by_row": scores["by_row"]}
    return scores


def _is_far_above(scores: dict[str, Any], recorded: dict[str, Any]) -> bool:
    """By over two standard errors, with each micro-F1 taken as the share of its rows that are right."""
    rows = scores["rows"] + recorded["rows"]
    pooled = (scores["micro_f1"] * scores["rows"] + recorded["micro_f1"] * recorded["rows"]) / rows
    variance = pooled * max(0, 100 - pooled) * (1 / scores["rows"] + 1 / recorded["rows"])
    return scores["micro_f1"] - recorded["micro_f1"] > max(LEAST_SUSPECT_GAIN, 2 * math.sqrt(variance))
