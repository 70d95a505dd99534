"""The stages of a training: the start, the network, the lexical channel and the calibration."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast

from modeling_hidec.checkpoint.records import RECORD_VERSION
from modeling_hidec.checkpoint.saving import public_name, record_of
from modeling_hidec.evidence.fitting.names import label_text
from modeling_hidec.inference.calibration import Calibration
from modeling_hidec.inference.promise import describe_promise
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.building import build
from modeling_hidec.training.calibration import fit_calibration, prior_calibration
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.encoding_cache import cache_states
from modeling_hidec.training.inputs import Inputs, Labelled, describe_inputs, separate_copies
from modeling_hidec.training.lexicon_fit import EarlierLexicon, add_lexicon
from modeling_hidec.training.loop import Loop
from modeling_hidec.training.priors import fit_biases
from modeling_hidec.training.recipes import Plan
from modeling_hidec.training.settings import RunOptions, Settings
from modeling_hidec.training.split import assign_roles
from modeling_hidec.training.warm_start import warm_start
from modeling_hidec.training.workspace import Workspace


@dataclass(frozen=True)
class Corpora:
    training: Corpus
    with_names: Corpus
    """The training rows, followed by any leaves' names that are trained on too."""
    validation: Corpus

    @property
    def names(self) -> int:
        return len(self.with_names) - len(self.training)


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
    keeps_path_kind = start is not None and start.config.single_path == inputs.single_path
    model, plan = build(settings, inputs, start, accelerator.device, progress)
    continues = model is start and keeps_path_kind
    inputs, training_groups, validation_groups = separate_copies(inputs, model.tokenize, plan.seed)
    describe_inputs(inputs, progress)
    roles = assign_roles(inputs.validation.texts, validation_groups, plan.seed)
    earlier_lexicon = _strip_to_network(model)
    corpora = _tokenize(model, inputs, plan, progress)

    facts = _facts(inputs, settings, start, plan, accelerator)
    if accelerator.is_main_process:
        workspace.begin(_fingerprint(model, corpora, [facts, asdict(settings)]))
    accelerator.wait_for_everyone()
    state = workspace.load_state()
    if plan.frozen:
        with accelerator.autocast():
            cache_states(corpora.training, workspace.folder / "training.states", accelerator, progress)
            cache_states(corpora.validation, workspace.folder / "validation.states", accelerator, progress)
    if state is None:
        _initialise(corpora.training, plan, continues, accelerator, progress)

    follows_paper = plan.recipe == "paper" or model.config.follows_paper
    tune = not follows_paper and "threshold" not in (settings.config or {})
    loop = Loop(
        corpora.with_names, corpora.validation.where(roles.fits), plan, accelerator, progress, tune, corpora.names
    )
    if state is not None:
        loop.restore(state)
    accelerator.init_trackers("hidec", {name: str(value) for name, value in facts["settings"].items()})
    record = loop.run(workspace, run.save_every)
    model.requires_grad_(True)
    for tracker in accelerator.trackers:  # Not `end_training`, which would close the caller's process group.
        tracker.finish()

    if model.config.reads_words:
        add_lexicon(model, corpora.training, corpora.training.distinct_rows(training_groups), progress, earlier_lexicon)
    threshold = record.best["threshold"] if record.best else model.calibration.threshold
    model.set_calibration(prior_calibration(model, threshold))
    scores = None
    if len(corpora.validation):
        reads_more = model.config.max_tokens > plan.max_tokens
        validation = Corpus(model, inputs.validation) if reads_more else corpora.validation
        scores = fit_calibration(validation, roles, tune, corpora.training.labels)
        progress.say(f"The finished model: micro_f1 {scores['micro_f1']:.2f}, macro_f1 {scores['macro_f1']:.2f}")
        progress.say(describe_promise(model.calibration, model.config.decides_one_path))
    return model, facts | {
        "best_epoch": record.best["epoch"] if record.best else plan.epochs,
        "threshold": model.calibration.threshold,
        "scores": scores,
        "history": record.history,
    }


def _strip_to_network(model: HierarchicalClassifier) -> EarlierLexicon | None:
    """The network trains alone, and with no calibration. Returns a continued model's lexicon."""
    lexicon = model.lexicon
    shape = model.config.lexicon_shape
    model.set_lexicon(None)
    model.set_calibration(Calibration(model.calibration.threshold))
    return EarlierLexicon(lexicon, shape.rows) if lexicon and shape else None


def _tokenize(model: HierarchicalClassifier, inputs: Inputs, plan: Plan, progress: Progress) -> Corpora:
    rows = inputs.train
    leaves = model.taxonomy.is_leaf.nonzero()[0].tolist() if plan.trains_on_names and inputs.single_path else []
    texts = rows.texts + [label_text(model.taxonomy, leaf) for leaf in leaves]
    labels = rows.labels + [[leaf] for leaf in leaves]
    with_names = Corpus(model, Labelled(texts, labels), plan.max_tokens)
    training = with_names.first(len(rows.texts))

    message = (
        f"{training.count_cut(rows.texts):,} of the {len(rows.texts):,} training texts are cut at "
        f"{plan.max_tokens:,} tokens (--max-tokens)."
    )
    if training.read_tokens > plan.max_tokens:
        message += f" The lexical channel reads up to {training.read_tokens:,}."
    progress.say(message)
    return Corpora(training, with_names, Corpus(model, inputs.validation, plan.max_tokens))


def _initialise(corpus: Corpus, plan: Plan, continues: bool, accelerator: Accelerator, progress: Progress) -> None:
    model = corpus.model
    model.note_endings(corpus.labels, keep_earlier=continues)
    if not continues:
        if plan.warm_start:
            with accelerator.autocast():
                warm_start(model, corpus, accelerator, progress)
        if plan.warm_start or plan.recipe != "paper":
            fit_biases(model, corpus, plan.seed)
    broadcast(list(model.state_dict().values()))  # The distributed wrapper would skip the label tables.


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


def _fingerprint(model: HierarchicalClassifier, corpora: Corpora, settings: Any) -> str:
    """Equal for two runs only if they would give the same weights."""
    digest = hashlib.sha256(json.dumps([settings, model.taxonomy.to_dict()], default=str).encode())
    first_values = [parameter.detach().flatten()[:64].tolist() for parameter in model.parameters()]
    digest.update(json.dumps(first_values).encode())
    for corpus in (corpora.training, corpora.validation):
        digest.update(corpus.tokens.tobytes())
        digest.update(corpus.lengths.tobytes())
        digest.update(json.dumps(corpus.labels).encode())
    return digest.hexdigest()
