"""Calibrates a saved model again, on other data."""

import os
from typing import Any

from constrained_generation.errors import HidecError

from ..classifier import HierarchicalClassifier
from ..data.examples import read_examples, with_taxonomy
from ..data.options import ReadOptions
from ..data.tables import Source
from ..loading import load
from ..options import take
from ..progress import Progress
from ..promise import describe_promise
from ..training.corpus import Corpus
from ..training.inputs import Labelled
from ..training.saving import record_of, save_checkpoint
from ..training.split import LEAST, promise_rows
from ..training.workspace import Workspace
from .calibration import fit_calibration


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
    and saved only to an `output`. `options` say how to read the data.
    """
    reading, progress = take(ReadOptions, options, last=True), Progress(quiet)
    if not isinstance(model, str | os.PathLike) and output is None:
        _fit(model, data, reading, progress)
        return model
    classifier = load(model) if isinstance(model, str | os.PathLike) else model
    in_place = output is None
    if in_place and not os.path.isdir(classifier.name_or_path):
        raise HidecError(f"{model} is on the Hub, and cannot be changed in place. Give --output.")
    with Workspace(output or classifier.name_or_path, overwrite or in_place) as workspace:
        scores, record = _fit(classifier, data, reading, progress), record_of(classifier)
        record |= {"scores": scores, "threshold": classifier.config.threshold} if record else {}
        save_checkpoint(classifier, record, workspace, keep_files=in_place)
    progress.say(f"Saved in {workspace.output}.")
    return classifier


def _fit(model: HierarchicalClassifier, data: Source, reading: ReadOptions, progress: Progress) -> dict[str, Any]:
    taxonomy = model.taxonomy
    _, [examples] = with_taxonomy([read_examples(data, reading, "validation", taxonomy)], taxonomy, progress)
    if len(examples.texts) < LEAST:
        raise HidecError(f"Calibration needs at least {LEAST} rows, and there are {len(examples.texts)}.")
    corpus = Corpus(model, Labelled(examples.texts, examples.resolve(taxonomy).to_lists()))
    tune = not getattr(model.config, "paper_rule", False)
    scores = fit_calibration(corpus, promise_rows(examples.texts, 0), tune)
    progress.say(describe_promise(model.config.calibration, model.config.decides_one_path))
    return scores
