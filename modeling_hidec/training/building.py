"""Builds the model that training starts from, and settles the recipe. The config is complete when this returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.batching import CHARACTERS_PER_TOKEN
from modeling_hidec.manifest.hub import hub_or_cache
from modeling_hidec.manifest.parts import TAXONOMY_FILE, explaining_failure
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.sentence_modules import static_folder
from modeling_hidec.models.encoders.static import StaticModel
from modeling_hidec.progress import Progress
from modeling_hidec.training.bigru_words import build_bigru
from modeling_hidec.training.cost import Workload, choose_plan, duration
from modeling_hidec.training.inputs import Inputs
from modeling_hidec.training.language import looks_foreign
from modeling_hidec.training.recipes import LEXICAL_TOKENS, NARROW_SEARCH, Plan, make_plan, recipe_config, recipes_for
from modeling_hidec.training.settings import BIGRU, DEFAULT_T5, Settings
from modeling_hidec.training.static_vectors import FADING, distilled_vectors, published_vectors

LEAST_TUNING_ROWS = 500
OWN_FLAGS = {"single_path": "--single-path", "max_tokens": "--max-tokens", "encoder_config": "--encoder"}
OPEN_WHEN_CONTINUING = {"threshold", "beam_size", "most_labels", "label_smoothing", "lexical_tokens"}


def build(
    settings: Settings,
    inputs: Inputs,
    start: HierarchicalClassifier | None,
    device: torch.device,
    progress: Progress,
    processes: int = 1,
) -> tuple[HierarchicalClassifier, Plan]:
    """`start` is the checkpoint to continue. One that was never trained only lends its encoder."""
    rows = len(inputs.train.texts)
    accelerators = 0 if device.type == "cpu" else processes
    if _takes_no_steps(settings, inputs, start):
        plans = [replace(make_plan(settings, "fast", rows), epochs=0)]
    else:
        plans = [make_plan(settings, recipe, rows, accelerators) for recipe in _candidate_recipes(settings)]
    longest = max(plan.predict_tokens for plan in plans)
    if start is not None and start.is_trained:
        model = _continued(start, settings, inputs)
        tokens = settings.max_tokens or model.config.max_tokens
        plans = [replace(plan, warm_start=False, predict_tokens=tokens) for plan in plans]
    else:
        model = _new_model(settings, plans[0].recipe, inputs, start, longest, progress)
    model.allow_length(settings.max_tokens or 0)
    plans = [plan.reading_at_most(model.config.max_tokens) for plan in plans]

    workload = Workload.of(model, inputs)
    plan = choose_plan(settings, plans, workload, device.type == "cpu")
    if model is start:  # Training may read less to save time, but the model must not lose its reach.
        plan = replace(plan, predict_tokens=plans[0].predict_tokens)
    settled = {
        "max_tokens": max(plan.max_tokens, plan.predict_tokens),
        "single_path": inputs.single_path,
        "text_columns": inputs.text_columns,
    }
    if plan.recipe == "fast" and model is not start:  # This recipe's decoder depends on the encoder's width.
        settled["window_tokens"] = model.config.window_tokens
        model = _new_model(settings, plan.recipe, inputs, model, plan.max_tokens, progress)
    model.config.update(settled)
    if start is not None and model is not start:
        _keep_adaptation(start, model)
    _freeze(model.encoder, plan)

    progress.say(_announcement(plan, plans[0], workload, device))
    if accelerators > 1 and plan.epochs and settings.batch_size is None:
        progress.say(f"The batch grows with the {processes} processes, to {plan.batch_size} rows (--batch-size).")
    if start is None and settings.encoder_name == DEFAULT_T5 and looks_foreign(inputs.train.texts):
        progress.say(f"The texts do not look English, as {DEFAULT_T5} expects. Try an mT5 as --encoder.")
    return model.to(device), plan


def from_encoder(kind: str, encoder: str, taxonomy: Taxonomy, **config: Any) -> HierarchicalClassifier:
    if Path(encoder, TAXONOMY_FILE).exists():
        raise HidecError(f"{encoder} is a hidec model, not an encoder. To teach it more, give it as --start-from.")
    with _loading(encoder):
        if not MODELS[kind].generates_labels and static_folder(encoder) is not None:
            raise HidecError(f"{encoder} holds static token vectors. They are for `hidec train --recipe instant`.")
        return MODELS[kind].from_encoder(encoder, taxonomy, **config)


@contextmanager
def _loading(encoder: str) -> Iterator[None]:
    with explaining_failure(f"the encoder {encoder}"), hub_or_cache(encoder):
        yield


def _takes_no_steps(settings: Settings, inputs: Inputs, start: HierarchicalClassifier | None) -> bool:
    """On small data, steps under a frozen encoder add nothing to the closed form. Tuning it needs some hundred rows."""
    is_continued = start is not None and start.is_trained
    has_closed_form = settings.model_type == "hidec" and settings.encoder != BIGRU and settings.warm_start is not False
    if start is not None and is_continued:
        has_closed_form = start.config.reads_words and "fast" in recipes_for(settings)
    asks_for_steps = any(
        value is not None for value in (settings.epochs, settings.learning_rate, settings.frozen_share)
    )
    if asks_for_steps or not (has_closed_form and inputs.is_small):
        return False
    if settings.recipe is None:
        return is_continued or len(inputs.train.texts) < LEAST_TUNING_ROWS
    return settings.recipe == "fast"


def _candidate_recipes(settings: Settings) -> list[str]:
    if settings.recipe:
        return [settings.recipe]
    return ["full", "fast"] if "fast" in recipes_for(settings) else ["full"]


def _announcement(plan: Plan, preferred: Plan, workload: Workload, device: torch.device) -> str:
    if device.type == "cpu":
        message = f"Training takes {duration(workload.seconds(plan))} on two cores"
    else:
        message = f"Training runs on {device.type}"
    flags = f"--recipe {plan.recipe}"
    if plan.frozen_share and not plan.frozen:
        flags += f" --frozen-share {plan.frozen_share:.2g}"
    message += f" ({flags}, up to {plan.epochs} epochs)." if plan.epochs else f" ({flags})."
    if plan.recipe != preferred.recipe or plan.frozen_share != preferred.frozen_share:
        message += f" To tune the whole model, which takes {duration(workload.seconds(preferred))}, give --recipe full."
    return message


def _new_model(
    settings: Settings,
    recipe: str,
    inputs: Inputs,
    lender: HierarchicalClassifier | None,
    max_tokens: int,
    progress: Progress,
) -> HierarchicalClassifier:
    """On the encoder of `lender`, if there is one."""
    torch.manual_seed(settings.seed)
    kind = MODELS[settings.model_type]
    chosen = recipe_config(settings, recipe, lender.config.hidden_size if lender else 1)
    _check_config(kind.config_class, chosen)
    config = _room_for(kind.config_class, inputs)
    if recipe == "instant" and inputs.single_path:
        config |= NARROW_SEARCH
    elif inputs.single_path and chosen.get("uses_prototypes"):
        config["matches_letters"] = True
    config |= chosen
    config |= {"single_path": inputs.single_path, "max_tokens": max_tokens}
    if recipe == "instant":
        encoder, tokenizer, fading = _static_encoder(settings, inputs, lender, progress)
        return kind.from_encoder(encoder, inputs.taxonomy, tokenizer, **{"pooling_fading": fading} | config)
    if lender is not None:
        config = lender.config.encoder_settings | config
        model = kind.from_encoder(lender.encoder, inputs.taxonomy, lender.tokenizer, **config)
        model.pooling.load_state_dict(lender.pooling.state_dict())
        return model
    if settings.encoder == BIGRU:
        length = 2 * CHARACTERS_PER_TOKEN * max(max_tokens, LEXICAL_TOKENS)
        beginnings = (text[:length] for text in inputs.train.texts)
        encoder, tokenizer = build_bigru(beginnings, settings.word_vectors, progress, settings.follows_paper)
        return kind.from_encoder(encoder, inputs.taxonomy, tokenizer, **config)
    return from_encoder(settings.model_type, settings.encoder_name, inputs.taxonomy, **config)


def _keep_adaptation(start: HierarchicalClassifier, model: HierarchicalClassifier) -> None:
    """The rows are then added to the prototypes that `init` adapted to unlabelled texts, as when continuing."""
    config = model.config
    is_alike = config.uses_prototypes and not config.is_static and start.taxonomy == model.taxonomy
    if is_alike and start.config.unlabelled_texts:
        model.set_prototypes(start.prototypes)
        config.update({name: getattr(start.config, name) for name in ("unlabelled_texts", "embeds_synonyms")})


def _static_encoder(
    settings: Settings, inputs: Inputs, lender: HierarchicalClassifier | None, progress: Progress
) -> tuple[StaticModel, PreTrainedTokenizerBase, float]:
    """The encoder, its tokenizer and its `pooling_fading`. A published model was trained without fading."""
    if lender is None:
        with _loading(settings.encoder_name):
            if published := published_vectors(settings.encoder_name):
                return *published, 0.0
            lender = from_encoder("hidec", settings.encoder_name, inputs.taxonomy, decoder_heads=1)
    return distilled_vectors(lender, inputs.train.texts, progress), lender.tokenizer, FADING


def _continued(model: HierarchicalClassifier, settings: Settings, inputs: Inputs) -> HierarchicalClassifier:
    changes = settings.config or {}
    _check_config(model.config_class, changes)
    if fixed := changes.keys() - OPEN_WHEN_CONTINUING:
        raise HidecError(f"The config's {min(fixed)} belongs to the checkpoint that training starts from.")
    needed = _room_for(model.config_class, inputs)
    room = {name: max(value, getattr(model.config, name) or 0) for name, value in needed.items()}
    model.config.update(room | changes)
    return model.float()


def _check_config(config_class: type, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if name in OWN_FLAGS:
            raise HidecError(f"Set {name} with {OWN_FLAGS[name]}, not in the config.")
        default = getattr(config_class, name, None)
        expected = int | float if type(default) is float else type(default)
        if default is not None and not isinstance(value, expected):
            raise HidecError(f"The config's {name} should be a value such as {default!r}, not {value!r}.")


def _room_for(config_class: Any, inputs: Inputs) -> dict[str, Any]:
    gold = NodeSets.from_lists(inputs.train.labels).with_ancestors(inputs.taxonomy)
    return config_class.room_for(inputs.taxonomy, gold, inputs.single_path)


def _freeze(encoder: nn.Module, plan: Plan) -> None:
    """A share of the layers is frozen together with the embeddings."""
    if plan.frozen:
        encoder.requires_grad_(False)
    elif plan.frozen_share:
        stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
        layers = max(stacks, key=_weight_count, default=nn.ModuleList())
        layers[: int(len(layers) * plan.frozen_share + 1e-6)].requires_grad_(False)
        for name, module in encoder.named_modules():
            if name == "embeddings" or isinstance(module, nn.Embedding):
                module.requires_grad_(False)


def _weight_count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
