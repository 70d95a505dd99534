"""On small data, models fitted to folds of the rows give the calibration, so that the finished model gets all rows."""

import copy
from typing import Any, TypedDict

import numpy as np

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.accelerator import on_main_process
from modeling_hidec.training.calibration import calibrate_folds, prior_calibration
from modeling_hidec.training.split import LEAST
from modeling_hidec.training.stages import Stages, TrainingRows
from modeling_hidec.training.workspace import Resumption

FOLDS = 5
MOST_FITTED = 25_000
"""Fewer folds are used where all of them would fit more names and rows than this."""


class Trial(TypedDict):
    """What the folds found. It is plain data, since a killed run saves it."""

    calibration: dict[str, Any]
    """As a config holds it."""
    scores: dict[str, Any]
    epochs: int
    history: list[dict[str, Any]]


def run_trial(stages: Stages, rows: TrainingRows, may_hold: Bools, resumption: Resumption) -> Trial | None:
    """A network that takes steps is tried on one fold, which also chooses its epochs. None if the rows are too few.

    Only the rows marked in `may_hold` are ever held out.
    """
    plan = stages.plan
    affordable = MOST_FITTED // (len(stages.model.taxonomy) + len(rows.groups))
    count = 1 if plan.epochs else min(FOLDS, max(1, affordable))
    folds = _held_rows(rows.groups, may_hold, plan.seed)[:count]
    if sum(held.sum() for held in folds) < LEAST or not all(held.any() and not held.all() for held in folds):
        return None
    stages.progress.say("A trial run first leaves some rows out, to see how often the model is right.")

    held_out = []
    for held in folds:
        model = _twin(stages.model, shares_encoder=plan.frozen or not plan.epochs)
        held_out.append(rows.corpus.where(held).for_model(model))
        record = stages.run(rows.where(~held, model), held_out[-1], plan.epochs, resumption)

    def calibrate() -> Trial:
        prior = prior_calibration(model, record.best["threshold"] if record.best else model.calibration.threshold)
        calibration, scores = calibrate_folds([corpus.as_predicted() for corpus in held_out], prior, stages.tune)
        epochs = record.best["epoch"] if record.best else plan.epochs
        return Trial(calibration=calibration.to_settings(), scores=scores, epochs=epochs, history=record.history)

    return on_main_process(stages.accelerator, calibrate)


def _held_rows(groups: Ints, may_hold: Bools, seed: int) -> list[Bools]:
    """Copies stay together. A label may lose all its rows, as it does among new texts."""
    distinct, numbers = np.unique(groups[may_hold], return_inverse=True)
    folds = np.full(len(groups), -1)
    folds[may_hold] = np.random.default_rng(seed).permutation(len(distinct))[numbers] % FOLDS
    return [folds == fold for fold in range(FOLDS)]


def _twin(model: HierarchicalClassifier, shares_encoder: bool) -> HierarchicalClassifier:
    shared = [model.taxonomy, model.tokenizer]
    if shares_encoder:
        shared.append(model.encoder)
    return copy.deepcopy(model, {id(part): part for part in shared})
