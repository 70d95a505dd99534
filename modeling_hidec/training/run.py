"""One call from a table to a checkpoint."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast

from constrained_generation.taxonomy import Taxonomy

from ..classifier import HierarchicalClassifier
from ..data.options import ReadOptions
from ..data.tables import Source
from ..encoder_classifier import EncoderClassifier
from ..modeling_flat import FlatForHierarchicalClassification
from ..options import take
from ..progress import Progress
from .accelerator import make_accelerator
from .building import build
from .corpus import Corpus
from .encoding_cache import cache_states
from .inputs import Inputs, read_inputs
from .loop import Loop
from .priors import fit_biases, mark_endings
from .settings import Plan, RunOptions, Settings
from .warm_start import warm_start
from .workspace import Workspace

RECORD_FILE = "training.json"
FORMAT_VERSION = 1


def train(
    data: Source,
    output: str | os.PathLike[str],
    *,
    validation: Source | None = None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    **options: Any,
) -> HierarchicalClassifier:
    """Train a model, save it in `output` and return it. Repeating the call resumes a run that was killed.

    Args:
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of rows or (text, labels) pairs.
        output: The checkpoint's folder. It appears only when it is whole.
        validation: Rows that choose the epoch and the threshold. By default some are held out.
        taxonomy: A `Taxonomy` or its file. By default the tree that the labels spell.
        options: The flags of `hidec train`, with underscores: `recipe="fast"`, `text_column="title"`.
    """
    reading, run, settings = take(ReadOptions, options), take(RunOptions, options), take(Settings, options, last=True)
    workspace = Workspace(output, run.overwrite)
    accelerator = make_accelerator(settings.mixed_precision, run.report_to, workspace.output)
    progress = Progress(run.quiet or not accelerator.is_main_process)
    try:
        if accelerator.is_main_process:
            workspace.claim()
        inputs = read_inputs(data, validation, taxonomy, reading, settings, progress)
        return _train(inputs, settings, run, workspace, accelerator, progress)
    finally:
        workspace.release()


def _train(
    inputs: Inputs,
    settings: Settings,
    run: RunOptions,
    workspace: Workspace,
    accelerator: Accelerator,
    progress: Progress,
) -> HierarchicalClassifier:
    torch.manual_seed(settings.seed)
    model, plan = build(settings, inputs, accelerator.device, progress)
    corpora = {"training": Corpus(model, inputs.train), "validation": Corpus(model, inputs.validation)}
    progress.say(
        f"{corpora['training'].cut_texts:,} of the {len(inputs.train.texts):,} training texts are cut at "
        f"{plan.max_tokens:,} tokens (--max-tokens)."
    )
    facts = _facts(inputs, settings, plan, accelerator)
    if accelerator.is_main_process:
        workspace.begin(_fingerprint(model, corpora, [facts, asdict(settings)]))
    accelerator.wait_for_everyone()
    state = workspace.load_state()
    if plan.frozen:
        for name, corpus in corpora.items():
            cache_states(corpus, workspace.folder / f"{name}.states", accelerator, progress)
    if state is None:
        _initialise(model, corpora["training"], plan, accelerator, progress)

    tune = plan.recipe != "paper" and "threshold" not in (settings.config or {})
    loop = Loop(corpora["training"], corpora["validation"], plan, accelerator, progress, tune)
    if state is not None:
        loop.restore(state)
    accelerator.init_trackers("hidec", {name: str(value) for name, value in facts["settings"].items()})
    record = loop.run(workspace, run.save_every)
    model.requires_grad_(True)

    best = record.best or {"epoch": plan.epochs, "scores": None}
    facts |= {"best_epoch": best["epoch"], "threshold": model.config.threshold}
    facts |= {"scores": best["scores"], "history": record.history}
    if accelerator.is_main_process:
        staged = workspace.stage()
        model.save_pretrained(staged)
        (staged / RECORD_FILE).write_text(json.dumps(facts, indent=2) + "\n", "utf-8")
        workspace.deliver(staged)
    progress.say(f"Saved epoch {best['epoch']} in {workspace.output}.")
    accelerator.wait_for_everyone()
    for tracker in accelerator.trackers:  # Not `end_training`, which would close the caller's process group.
        tracker.finish()
    return model


def _initialise(
    model: HierarchicalClassifier, corpus: Corpus, plan: Plan, accelerator: Accelerator, progress: Progress
) -> None:
    if isinstance(model, FlatForHierarchicalClassification):
        mark_endings(model, corpus.labels)
    if isinstance(model, EncoderClassifier):
        if plan.warm_start:
            warm_start(model, corpus, accelerator, progress)
        if plan.warm_start or plan.recipe != "paper":
            fit_biases(model, corpus, plan.seed)
    broadcast(list(model.state_dict().values()))  # The wrapper would skip the label tables.


def _facts(inputs: Inputs, settings: Settings, plan: Plan, accelerator: Accelerator) -> dict[str, Any]:
    """What `training.json` knows before the first step. It may be published, so it names no local folder."""
    encoder = settings.encoder_name
    return {
        "format_version": FORMAT_VERSION,
        "processes": accelerator.num_processes,
        "device": accelerator.device.type,
        "settings": {
            "model": settings.model,
            "encoder": Path(encoder).resolve().name if os.path.exists(encoder) else encoder,
            **asdict(plan),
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
    for corpus in corpora.values():
        for part in (corpus.tokens.tobytes(), corpus.lengths.tobytes(), json.dumps(corpus.labels).encode()):
            digest.update(part)
    return digest.hexdigest()
