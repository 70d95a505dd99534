"""One call from a table to a checkpoint."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast

from constrained_generation.errors import HidecError
from constrained_generation.taxonomy import Taxonomy
from hub_cards.authorship import is_edited
from hub_cards.uploading import CARD

from ..classifier import HierarchicalClassifier
from ..data.data_sets import hub_name
from ..data.options import ReadOptions
from ..data.tables import Source
from ..encoder_classifier import EncoderClassifier
from ..modeling_flat import FlatForHierarchicalClassification
from ..options import take
from ..progress import Progress
from ..publishing.cards import RECORD_FILE, checkpoint_card
from ..publishing.options import CardOptions, HubOptions
from ..publishing.pushing import check_access, push_folder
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
    reading, card, hub = take(ReadOptions, options), take(CardOptions, options), take(HubOptions, options)
    run, settings = take(RunOptions, options), take(Settings, options, last=True)
    if hub != HubOptions() and not run.push_to_hub:
        raise HidecError("--private, --revision and --replace-card are for pushing. Add --push-to-hub owner/name.")
    workspace = Workspace(output, run.overwrite)
    accelerator = make_accelerator(settings.mixed_precision, run.report_to, workspace.output)
    progress = Progress(run.quiet or not accelerator.is_main_process)
    repo_id = run.push_to_hub if accelerator.is_main_process else None
    try:
        if accelerator.is_main_process:
            workspace.claim()
        inputs = read_inputs(data, validation, taxonomy, reading, settings, progress)
        if repo_id:
            check_access(repo_id, hub)
        model, facts = _train(inputs, settings, run, workspace, accelerator, progress)
        facts["data"]["hub_name"], facts["card"] = hub_name(data), asdict(card)
        if accelerator.is_main_process:
            _save(model, facts, workspace)
        progress.say(f"Saved epoch {facts['best_epoch']} in {workspace.output}.")
        accelerator.wait_for_everyone()
    finally:
        workspace.release()
    model.name_or_path = os.fspath(workspace.output)
    if repo_id:
        try:
            progress.say(f"Pushed: {push_folder(workspace.output, repo_id, hub, card)}")
        except HidecError as error:
            raise HidecError(f"{error} The model is saved: `hidec push {output} {repo_id}` tries again.") from error
    return model


def _save(model: HierarchicalClassifier, facts: dict[str, Any], workspace: Workspace) -> None:
    staged, old_card = workspace.stage(), workspace.output / CARD
    model.save_pretrained(staged)
    (staged / RECORD_FILE).write_text(json.dumps(facts, indent=2) + "\n", "utf-8")
    kept = old_card.read_text("utf-8", "replace") if old_card.exists() else None
    (staged / CARD).write_text(kept if kept and is_edited(kept) else checkpoint_card(staged), "utf-8", "replace")
    workspace.deliver(staged)


def _train(
    inputs: Inputs,
    settings: Settings,
    run: RunOptions,
    workspace: Workspace,
    accelerator: Accelerator,
    progress: Progress,
) -> tuple[HierarchicalClassifier, dict[str, Any]]:
    """The trained model, and what `training.json` records of it."""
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
    for tracker in accelerator.trackers:  # Not `end_training`, which would close the caller's process group.
        tracker.finish()
    return model, facts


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
    for corpus in corpora.values():
        for part in (corpus.tokens.tobytes(), corpus.lengths.tobytes(), json.dumps(corpus.labels).encode()):
            digest.update(part)
    return digest.hexdigest()
