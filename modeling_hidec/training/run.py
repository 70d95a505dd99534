"""One call from a table to a checkpoint."""

import os
from dataclasses import asdict, replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from modeling_hidec.data.abbreviations import Abbreviations, read_abbreviations
from modeling_hidec.data.data_sets import hub_name
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.publishing.pushing import push_folder
from modeling_hidec.publishing.uploading import Destination
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.files import explaining_full_disk
from modeling_hidec.storage.opening import Model, load
from modeling_hidec.storage.saving import save_checkpoint
from modeling_hidec.training.accelerator import make_accelerator
from modeling_hidec.training.fitting import fit
from modeling_hidec.training.inputs import read_inputs
from modeling_hidec.training.known_answers import add_corrections, are_corrections, mark_corrections
from modeling_hidec.training.language import default_encoder
from modeling_hidec.training.settings import BEST_ENCODER, BIGRU, DEFAULT_ENCODER, RunOptions, Settings
from modeling_hidec.training.teaching import open_teacher, taught_rows
from modeling_hidec.training.workspace import Workspace


@documents_options(Settings, RunOptions, ReadOptions, HubOptions, CardOptions)
def train(
    data: Source,
    output: str | os.PathLike[str],
    *,
    validation: Source | None = None,
    taxonomy: Taxonomy | str | os.PathLike[str] | None = None,
    teacher: Model | None = None,
    unlabelled: Source | None = None,
    known: Source | None = None,
    abbreviations: Abbreviations | None = None,
    **options: Any,
) -> HierarchicalClassifier:
    """Train a model, save it in `output` and return it. Repeating the call resumes a run that was killed.

    Args:
        data: A file or a list of files, a Hub data set's name, a `Dataset`, a DataFrame, or a list of rows or
            (text, labels) pairs.
        output: The checkpoint's folder. It appears only when it is whole.
        validation: Rows that choose the epoch and the threshold, and calibrate. By default some are held out,
            or on small data folds stand in for them.
        taxonomy: A `Taxonomy` or its file. By default the tree that the labels spell.
        teacher: A model whose answers for the `unlabelled` texts are trained on too. It brings its taxonomy.
        known: An index of texts and labels. They are trained on, never held out, and always get these labels.
        abbreviations: A table of two columns, or a mapping. The model reads each as what it stands for.
    """
    reading = take(ReadOptions, options)
    card = take(CardOptions, options)
    hub = take(HubOptions, options)
    run = take(RunOptions, options)
    settings = take(Settings, options, last=True)
    if hub != HubOptions() and not run.push_to_hub:
        raise HidecError("--public, --private, --revision and --replace-card need --push-to-hub owner/name.")
    workspace = Workspace(output, run.overwrite)
    accelerator = make_accelerator(settings.mixed_precision, run.report_to, workspace.output, run.device)
    progress = Progress(run.quiet or not accelerator.is_main_process)
    repo_id = run.push_to_hub if accelerator.is_main_process else None
    try:
        if accelerator.is_main_process:
            workspace.claim()
        given = Taxonomy.from_file(taxonomy) if isinstance(taxonomy, str | os.PathLike) else taxonomy
        meanings = read_abbreviations(abbreviations, progress)
        teacher = open_teacher(teacher, unlabelled, run.device)
        if teacher is not None:
            given = given or teacher.taxonomy
        start, settings, given = _starting_point(settings, given)
        follows_paper = settings.follows_paper or (start is not None and start.config.follows_paper)
        if follows_paper and (known is not None or meanings):
            raise HidecError("The paper recipe is the paper's model alone. Leave out --known and --abbreviations.")
        trained_columns = start.config.text_columns if start else None
        inputs = read_inputs(data, validation, known, given, reading, settings, trained_columns, progress)
        inputs = replace(inputs, abbreviations=meanings)
        if start is None and not settings.encoder and settings.encoder_name == DEFAULT_ENCODER:
            encoder = default_encoder(inputs.train.texts, inputs.taxonomy, progress)
            is_best = settings.recipe == "best" and encoder == DEFAULT_ENCODER
            settings = replace(settings, encoder=BEST_ENCODER if is_best else encoder)
        if repo_id:
            Destination(repo_id, "model", hub).prepare(progress)
        if teacher is not None and unlabelled is not None:
            inputs = replace(inputs, taught=inputs.taught + taught_rows(teacher, unlabelled, inputs.taxonomy, progress))
        if start is not None and are_corrections(start, inputs, settings):
            model = start.to(accelerator.device)
            facts = add_corrections(model, inputs, card, progress)
        else:
            with explaining_full_disk(workspace.folder):
                model, facts = fit(inputs, settings, start, follows_paper, run, workspace, accelerator, progress)
            facts["data"]["hub_name"] = hub_name(data)
            facts["card"] = asdict(card)
        if start is not None:
            mark_corrections(model, start, inputs.known)
        if accelerator.is_main_process:
            save_checkpoint(model, facts, workspace)
        progress.say(f"Saved in {workspace.output}.")
        accelerator.wait_for_everyone()
    finally:
        workspace.release()
    model.name_or_path = os.fspath(workspace.output)
    model.folder = workspace.output
    if repo_id:
        try:
            progress.say(f"Pushed: {push_folder(workspace.output, repo_id, hub, card, progress)}")
        except HidecError as error:
            raise HidecError(f"{error} The model is saved: `hidec push {output} {repo_id}` tries again.") from error
    return model


def _starting_point(
    settings: Settings, taxonomy: Taxonomy | None
) -> tuple[HierarchicalClassifier | None, Settings, Taxonomy | None]:
    """The checkpoint to continue, if any, and the settings and the taxonomy that follow from it."""
    if not settings.start_from:
        return None, settings, taxonomy
    source = os.fspath(settings.start_from)
    start = load(source, "cpu")
    kind = next(name for name, model in MODELS.items() if model.config_class is start.config_class)
    if settings.encoder:
        raise HidecError("--start-from brings its own encoder. Leave out --encoder.")
    if settings.recipe == "best":
        raise HidecError("--start-from brings its own encoder, and --recipe best a larger one. Leave one of them out.")
    possible = (kind,) if start.is_trained else ("hidec", "flat")
    if settings.model and settings.model not in possible:
        raise HidecError(f"{source} is a {kind} model, and cannot be continued as {settings.model}.")
    if not start.is_trained:
        return start, settings, taxonomy or start.taxonomy
    if taxonomy is not None and taxonomy != start.taxonomy:
        raise HidecError(f"{source} has another taxonomy. Leave out --taxonomy, or run `hidec update` first.")
    if start.config.is_static != (settings.recipe == "instant") and settings.recipe:
        raise HidecError(f"Only an instant model is continued by the instant recipe. Leave out --recipe for {source}.")
    if start.config.is_static:
        settings = replace(settings, recipe="instant")
    is_settled = settings.single_path is None and start.calibration.status != "zero-shot"  # `init` has seen no table.
    single_path = start.config.single_path if is_settled else settings.single_path
    encoder = BIGRU if start.config.has_bigru else None
    return start, replace(settings, model=kind, single_path=single_path, encoder=encoder), start.taxonomy
