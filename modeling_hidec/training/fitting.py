"""The course of a training, from its rows to a calibrated model."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from accelerate import Accelerator

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.known import CORRECTIONS
from modeling_hidec.data.sheet_columns import MODEL, PICKED
from modeling_hidec.evidence.fitting.names import label_text
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.storage.records import public_name, record_of
from modeling_hidec.training.accelerator import on_main_process, share_lexicon_and_calibration
from modeling_hidec.training.building import build
from modeling_hidec.training.calibration import CHANGED_MODEL, add_promise, fit_calibration, prior_calibration
from modeling_hidec.training.corpus import Corpus, cache_states
from modeling_hidec.training.folds import run_trial
from modeling_hidec.training.inputs import Inputs, Labelled, describe_inputs, separate_copies
from modeling_hidec.training.known_answers import add_known_rows, store_names
from modeling_hidec.training.lower_layers import remembering_lower_layers
from modeling_hidec.training.recipes import Plan
from modeling_hidec.training.settings import RunOptions, Settings
from modeling_hidec.training.spelling_fit import extend_spelling, start_spelling
from modeling_hidec.training.split import ValidationRoles, may_promise, set_aside
from modeling_hidec.training.stages import Earlier, Stages, TrainingRows
from modeling_hidec.training.teaching import new_rows
from modeling_hidec.training.workspace import Resumption, Workspace

MOST_GROWTH = 4
"""Up to this many times a model's rows count as corrections, which keep its calibration."""


def fit(
    inputs: Inputs,
    settings: Settings,
    start: HierarchicalClassifier | None,
    follows_paper: bool,
    run: RunOptions,
    workspace: Workspace,
    accelerator: Accelerator,
    progress: Progress,
) -> tuple[HierarchicalClassifier, dict[str, Any]]:
    """The trained model, and what `training.json` records of it."""
    keeps_path_kind = start is not None and start.config.single_path == inputs.single_path
    all_rows = inputs.with_taught_rows(inputs.taught)
    model, plan = build(settings, all_rows, start, accelerator.device, progress, accelerator.num_processes)
    continues = model is start and keeps_path_kind
    knew_its_texts = model is not start or model.knows_its_texts
    _prepare_texts(model, start, all_rows, follows_paper, plan, progress)
    inputs, training_groups, validation_groups, is_new = separate_copies(inputs, model, model is start, plan.seed)
    taught, taught_groups = new_rows(inputs.taught, inputs, model.tokenize, progress)
    inputs = inputs.with_taught_rows(taught)
    describe_inputs(inputs, progress)
    if not knew_its_texts and inputs.is_held_out:
        progress.say(
            "This model does not record which texts it has learnt, so only a sheet's random rows can check it. "
            "To check it on other rows that it has not seen, give them as --validation FILE."
        )
    roles = _roles(inputs, validation_groups, plan)
    tune = not follows_paper and "threshold" not in (settings.config or {})
    stages = Stages(model, plan, Earlier.take_from(model), continues, tune, accelerator, progress)
    rows = TrainingRows(_tokenize(model, inputs, plan, progress), np.append(training_groups, taught_groups))
    validation = Corpus(model, inputs.validation, plan.max_tokens, model.config.read_tokens)

    facts = _facts(inputs, settings, start, plan, accelerator)
    if accelerator.is_main_process:
        workspace.begin(_fingerprint(model, [rows.corpus, validation], [facts, asdict(settings)]))
    accelerator.wait_for_everyone()
    resumption = Resumption(workspace, run.save_every, workspace.load_state())
    if plan.recipe == "fast":
        with accelerator.autocast():
            cache_states(rows.with_names, workspace.folder / "training.states", accelerator, progress)
            if not inputs.is_small:  # These rows then serve only the promise, which needs prediction's precision.
                cache_states(validation, workspace.folder / "validation.states", accelerator, progress)

    accelerator.init_trackers("hidec", {name: str(value) for name, value in facts["settings"].items()})
    if inputs.is_small:
        results = _fit_to_all_rows(stages, rows, np.pad(is_new, (0, len(taught_groups))), validation, resumption)
        if accelerator.is_main_process:
            add_promise(validation.as_predicted(), roles)
    else:
        results = _fit_with_validation(stages, rows, validation, inputs.validation.digest(), roles, resumption)
    share_lexicon_and_calibration(accelerator, model)
    model.remember_texts(inputs.train.texts, knew_its_texts)
    if model.known_names:
        add_known_rows(model, inputs.known)
    for tracker in accelerator.trackers:  # Not `end_training`, which would close the caller's process group.
        tracker.finish()
    model.requires_grad_(True)

    if scores := results["scores"]:
        progress.say(
            f"On {scores['rows']:,} rows that it had not learnt, {scores['exact_match']:.0f}% of its answers were "
            f"right (micro-F1 {scores['micro_f1']:.1f}, macro-F1 {scores['macro_f1']:.1f})."
        )
        if PICKED in (inputs.train if inputs.is_small else inputs.validation).origins:
            progress.say("Rows picked for review are the hard ones, so it will probably do better on the others.")
    if model.is_calibrated:
        progress.say(model.precision_promise.describe())
        progress.say(model.automation_promise.describe())
    return model, facts | results | {"threshold": model.calibration.threshold}


def _prepare_texts(
    model: HierarchicalClassifier,
    start: HierarchicalClassifier | None,
    inputs: Inputs,
    follows_paper: bool,
    plan: Plan,
    progress: Progress,
) -> None:
    """Set up all that comes before the network, except the known rows: those wait until the scores are measured."""
    if not plan.frozen and plan.epochs:
        model.store(CORRECTIONS, None)  # The embeddings belong to the encoder as it is now.
    if follows_paper:
        return
    store_names(model, progress, inputs.known)
    if model is not start:
        start_spelling(model, start.spelling if start else None)
        if start and start.known_rows and start.taxonomy == model.taxonomy:
            add_known_rows(model, start.known_rows.entries())
    extend_spelling(model, inputs.train.texts, inputs.abbreviations)


def _fit_with_validation(
    stages: Stages, rows: TrainingRows, validation: Corpus, digest: str, roles: ValidationRoles, resumption: Resumption
) -> dict[str, Any]:
    model = stages.model
    with remembering_lower_layers(rows.with_names, stages.accelerator, stages.progress):
        record = stages.run(rows, validation.where(roles.fits), stages.plan.epochs, resumption)
    threshold = record.best["threshold"] if record.best else model.calibration.threshold
    model.set_calibration(prior_calibration(model, threshold))
    scores = None
    if not len(validation) and stages.continues and stages.earlier.calibration.rows is not None:
        _keep_stale_calibration(stages)
    if len(validation):
        validation = validation.as_predicted()
        is_exact = validation.cache is not None and stages.accelerator.mixed_precision == "no"
        if not (is_exact or model.config.is_static or model.generates_labels):
            # Calibration reads the rows twice, before and after it has the weights, and as prediction computes them.
            validation.cache = None
            file = resumption.workspace.folder / "calibration.states"
            cache_states(validation, file, stages.accelerator, stages.progress, reuse=False)
        calibrate = partial(fit_calibration, validation, digest, roles, stages.tune)
        scores = on_main_process(stages.accelerator, calibrate)
    return {
        "best_epoch": record.best["epoch"] if record.best else stages.plan.epochs,
        "scores": scores,
        "history": record.history,
    }


def _fit_to_all_rows(
    stages: Stages, rows: TrainingRows, is_new: Bools, validation: Corpus, resumption: Resumption
) -> dict[str, Any]:
    """The rows marked in `is_new` may calibrate: a person labelled them, and the model has not learnt them before.

    Corrections keep the earlier calibration. It is stale, unless rows were set aside to back a new promise.
    """
    model = stages.model
    earlier = stages.earlier
    is_correction = stages.continues and earlier.calibration.rows is not None
    if earlier.lexicon:  # Only a lexicon records how many rows the model has seen.
        is_correction &= len(rows.groups) <= MOST_GROWTH * earlier.lexicon.rows
    trial = resumption.state and resumption.state["trial"]
    if not trial and not is_correction:
        trial = run_trial(stages, rows, is_new, resumption)
        if trial:
            resumption = replace(resumption, state=None)

    epochs = trial["epochs"] if trial else stages.plan.epochs
    record = stages.run(rows, validation.first(0), epochs, replace(resumption, trial=trial))
    if trial:
        model.set_calibration(Calibration.from_settings(SimpleNamespace(**trial["calibration"])))
        return {"best_epoch": epochs, "scores": trial["scores"], "history": trial["history"]}
    if is_correction and len(validation):
        model.set_calibration(replace(earlier.calibration, status="fitted", evidence=None, automation=None))
    elif is_correction:
        _keep_stale_calibration(stages)
    else:
        model.set_calibration(prior_calibration(model, model.calibration.threshold))
        stages.progress.say("Too few rows to tell how often the model is right. Label more with `hidec review`.")
    return {"best_epoch": epochs, "scores": None, "history": record.history}


def _keep_stale_calibration(stages: Stages) -> None:
    stages.model.set_calibration(stages.earlier.calibration.expired())
    stages.progress.say(CHANGED_MODEL)


def _roles(inputs: Inputs, groups: Ints, plan: Plan) -> ValidationRoles:
    """Small data holds out rows only for the promise. The papers choose their epoch on all validation rows."""
    origins = inputs.validation.origins
    if inputs.is_small:
        tests = may_promise(origins, len(groups))
    elif plan.recipe == "paper":
        tests = np.zeros(len(groups), bool)
    else:
        tests = set_aside(groups, plan.seed, origins)
    return ValidationRoles(tests, groups, inputs.unchecked)


def _tokenize(model: HierarchicalClassifier, inputs: Inputs, plan: Plan, progress: Progress) -> Corpus:
    """The training rows, followed by any leaves' names that are trained on too."""
    rows = inputs.train
    leaves = model.taxonomy.is_leaf.nonzero()[0].tolist() if plan.trains_on_names and inputs.single_path else []
    names = Labelled([label_text(model.taxonomy, leaf) for leaf in leaves], [[leaf] for leaf in leaves])
    read_tokens = max(model.config.read_tokens, plan.excerpt_reach)
    corpus = Corpus(model, rows + names, plan.max_tokens, read_tokens)

    cut = corpus.first(len(rows.texts)).count_cut(rows.texts)
    if cut:
        message = f"{cut:,} of the {len(rows.texts):,} texts are cut at {plan.max_tokens:,} tokens (--max-tokens)."
        if model.config.reads_words and model.config.lexical_tokens > plan.max_tokens:
            message += f" Single words still count up to token {model.config.lexical_tokens:,}."
        progress.say(message)
    return corpus


def _facts(
    inputs: Inputs, settings: Settings, start: HierarchicalClassifier | None, plan: Plan, accelerator: Accelerator
) -> dict[str, Any]:
    """What `training.json` knows before the first step. It may be published, so it names no local folder."""
    encoder = record_of(start).get("settings", {}).get("encoder", "") if start else public_name(settings.encoder_name)
    return {
        "processes": accelerator.num_processes,
        "device": accelerator.device.type,
        "settings": {
            "model": settings.model_type,
            "encoder": encoder,
            "start_from": settings.start_from and public_name(os.fspath(settings.start_from)),
            **{name: value for name, value in asdict(plan).items() if name != "epochs_if_quick"},
            "single_path": inputs.single_path,
            "mixed_precision": accelerator.mixed_precision,
            "word_vectors": settings.word_vectors and Path(settings.word_vectors).name,
            "config": settings.config or {},
        },
        "data": {
            "training_rows": len(inputs.train.texts),
            "model_labelled_rows": (inputs.train.origins + inputs.validation.origins).count(MODEL),
            "validation_rows": len(inputs.validation.texts),
            "nodes": len(inputs.taxonomy),
            "nodes_without_examples": inputs.nodes_without_examples,
        },
    }


def _fingerprint(model: HierarchicalClassifier, corpora: list[Corpus], settings: Any) -> str:
    """Equal for two runs only if they would give the same weights."""
    digest = hashlib.sha256(json.dumps([settings, model.taxonomy.to_dict()], default=str).encode())
    first_values = [parameter.detach().flatten()[:64].tolist() for parameter in model.parameters()]
    digest.update(json.dumps(first_values).encode())
    for corpus in corpora:
        digest.update(corpus.tokens.tobytes())
        digest.update(corpus.lengths.tobytes())
        digest.update(corpus.weights.tobytes())
        digest.update(json.dumps(corpus.labels).encode())
    return digest.hexdigest()
