"""The stages of a training: the start, the network, the lexical channel and the calibration."""

import hashlib
import json
import os
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import broadcast

from modeling_hidec.checkpoint.records import RECORD_VERSION
from modeling_hidec.checkpoint.saving import public_name, record_of
from modeling_hidec.evidence.lexicon import Lexicon
from modeling_hidec.inference.promise import describe_promise
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.flat.model import FlatForHierarchicalClassification
from modeling_hidec.progress import Progress
from modeling_hidec.training.building import build
from modeling_hidec.training.calibration import fit_calibration, reset_calibration
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.encoding_cache import cache_states
from modeling_hidec.training.inputs import Inputs, Labelled, describe_inputs, separate_copies
from modeling_hidec.training.lexicon_fit import add_lexicon, spell
from modeling_hidec.training.loop import Loop
from modeling_hidec.training.priors import fit_biases, mark_endings
from modeling_hidec.training.settings import Plan, RunOptions, Settings
from modeling_hidec.training.split import assign_roles
from modeling_hidec.training.warm_start import warm_start
from modeling_hidec.training.workspace import Workspace


def fit(
    inputs: Inputs,
    settings: Settings,
    start: HierarchicalClassifier | None,
    run: RunOptions,
    workspace: Workspace,
    accelerator: Accelerator,
    progress: Progress,
) -> tuple[HierarchicalClassifier, dict[str, Any]]:
    """The trained model, and what `training.json` records of it."""
    model, plan = build(settings, inputs, start, accelerator.device, progress)
    is_new = model is not start or model.config.single_path != inputs.single_path
    model.config.single_path = inputs.single_path
    model.config.text_columns = inputs.text_columns
    tokenize = partial(model.tokenize, max_tokens=max(model.config.read_tokens, plan.predict_tokens))
    inputs, training_groups, validation_groups = separate_copies(inputs, tokenize, plan.seed)
    describe_inputs(inputs, progress)
    old_words = _take_lexicon(model)
    leaves = model.taxonomy.is_leaf.nonzero()[0].tolist() if plan.trains_on_names and inputs.single_path else []
    texts, labels = [spell(model.taxonomy, leaf) for leaf in leaves], [[leaf] for leaf in leaves]
    lessons = Corpus(model, Labelled(inputs.train.texts + texts, inputs.train.labels + labels))
    training = lessons.where(np.arange(len(lessons)) < len(inputs.train.texts)) if leaves else lessons
    corpora = {"training": training, "validation": Corpus(model, inputs.validation)}
    cut, reach = training.count_cut(inputs.train.texts), model.config.read_tokens
    progress.say(
        f"{cut:,} of the {len(inputs.train.texts):,} training texts are cut at "
        f"{plan.max_tokens:,} tokens (--max-tokens)."
        + f" The lexical channel reads up to {reach:,}."
        * (reach > plan.max_tokens)
    )
    facts = _facts(inputs, settings, start, plan, accelerator)
    if accelerator.is_main_process:
        workspace.begin(_fingerprint(model, corpora, [facts, asdict(settings)]))
    accelerator.wait_for_everyone()
    state = workspace.load_state()
    if plan.frozen:
        with accelerator.autocast():
            for name, corpus in corpora.items():
                cache_states(corpus, workspace.folder / f"{name}.states", accelerator, progress)
    if state is None:
        _initialise(model, training, plan, is_new, accelerator, progress)

    is_papers = plan.recipe == "paper" or getattr(model.config, "paper_rule", False)
    tune = not is_papers and "threshold" not in (settings.config or {})
    roles = assign_roles(inputs.validation.texts, validation_groups, plan.seed)
    loop = Loop(lessons, corpora["validation"].where(roles.fits), plan, accelerator, progress, tune, len(leaves))
    if state is not None:
        loop.restore(state)
    accelerator.init_trackers("hidec", {name: str(value) for name, value in facts["settings"].items()})
    record = loop.run(workspace, run.save_every)
    model.requires_grad_(True)
    for tracker in accelerator.trackers:  # Not `end_training`, which would close the caller's process group.
        tracker.finish()

    if model.config.reads_words:
        add_lexicon(model, training, training.distinct_rows(training_groups), progress, old_words)
        reset_calibration(model)
    if plan.predict_tokens > plan.max_tokens:
        model.config.max_tokens = plan.predict_tokens
        corpora["validation"] = Corpus(model, inputs.validation)
    scores = fit_calibration(corpora["validation"], roles, tune, training.labels) if roles.fits.any() else None
    if scores:
        progress.say(f"The finished model: micro_f1 {scores['micro_f1']:.2f}, macro_f1 {scores['macro_f1']:.2f}")
        progress.say(describe_promise(model.config.calibration, model.config.decides_one_path))
    facts |= {"best_epoch": record.best["epoch"] if record.best else plan.epochs, "threshold": model.config.threshold}
    return model, facts | {"scores": scores, "history": record.history}


def _take_lexicon(model: HierarchicalClassifier) -> tuple[Lexicon, int] | None:
    """The network trains alone, and with no calibration. Returns a continued model's lexicon and its rows."""
    taken = None if model.lexicon is None else (model.lexicon, model.config.lexical_rows)
    model.set_lexicon(None)
    reset_calibration(model)
    return taken


def _initialise(
    model: HierarchicalClassifier,
    corpus: Corpus,
    plan: Plan,
    is_new: bool,
    accelerator: Accelerator,
    progress: Progress,
) -> None:
    if isinstance(model, FlatForHierarchicalClassification):
        mark_endings(model, corpus.labels, keep=not is_new)
    if isinstance(model, EncoderClassifier) and is_new:
        if plan.warm_start:
            with accelerator.autocast():
                warm_start(model, corpus, accelerator, progress)
        if plan.warm_start or plan.recipe != "paper":
            fit_biases(model, corpus, plan.seed)
    broadcast(list(model.state_dict().values()))  # The wrapper would skip the label tables.


def _facts(
    inputs: Inputs, settings: Settings, start: HierarchicalClassifier | None, plan: Plan, accelerator: Accelerator
) -> dict[str, Any]:
    """What `training.json` knows before the first step. It may be published, so it names no local folder."""
    encoder = record_of(start).get("settings", {}).get("encoder", "") if start else public_name(settings.encoder_name)
    return {
        "format_version": RECORD_VERSION,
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
            "validation_rows": len(inputs.validation.texts),
            "nodes": len(inputs.taxonomy),
            "nodes_without_examples": inputs.nodes_without_examples,
        },
    }


def _fingerprint(model: HierarchicalClassifier, corpora: dict[str, Corpus], settings: Any) -> str:
    """Equal for two runs only if they would give the same weights."""
    digest = hashlib.sha256(json.dumps([settings, model.taxonomy.to_dict()], default=str).encode())
    digest.update(json.dumps([p.detach().flatten()[:64].tolist() for p in model.parameters()]).encode())
    for corpus in corpora.values():
        for part in (corpus.tokens.tobytes(), corpus.lengths.tobytes(), json.dumps(corpus.labels).encode()):
            digest.update(part)
    return digest.hexdigest()
