"""Builds the model that training starts from, and settles the recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import nn

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.checkpoint.auto import MODELS
from modeling_hidec.checkpoint.loading import first_line
from modeling_hidec.inference.batching import CHARACTERS_PER_TOKEN
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.configuration import TAXONOMY_FILE
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.bigru_words import build_bigru
from modeling_hidec.training.cost import Workload, choose_plan, duration
from modeling_hidec.training.inputs import Inputs
from modeling_hidec.training.language import language_hint
from modeling_hidec.training.settings import (
    BIGRU,
    DEFAULT_ENCODER,
    DEFAULT_T5,
    LEXICAL_TOKENS,
    Plan,
    Settings,
    make_plan,
    recipe_config,
)

OWN_FLAGS = {"single_path": "--single-path", "max_tokens": "--max-tokens", "encoder_config": "--encoder"}
WINDOW_TOKENS = 256


def build(
    settings: Settings, inputs: Inputs, start: HierarchicalClassifier | None, device: torch.device, progress: Progress
) -> tuple[HierarchicalClassifier, Plan]:
    """`start` is the checkpoint to continue. One that was never trained only lends its encoder."""
    recipes = [settings.recipe] if settings.recipe else ["full"] + ["fast"] * ("fast" in settings.recipes)
    plans = [make_plan(settings, recipe, len(inputs.train.texts)) for recipe in recipes]
    longest = max(plan.predict_tokens for plan in plans)
    if start is not None and start.is_trained:
        model = _continued(start, settings, inputs)
        own = settings.max_tokens or model.config.max_tokens
        plans = [replace(plan, warm_start=False, predict_tokens=own) for plan in plans]
    else:
        model = _new_model(settings, recipes[0], inputs, start, longest, progress)
    if isinstance(model, EncoderClassifier) and (settings.max_tokens or 0) > model.config.max_tokens:
        model.config.window_tokens = min(WINDOW_TOKENS, model.config.window_tokens or model.config.max_tokens)
        model.config.max_tokens = longest
    plans = [plan.reading_at_most(model.config.max_tokens) for plan in plans]

    workload = Workload.of(model, inputs)
    plan = choose_plan(settings, plans, workload, device.type == "cpu")
    reason = "as asked" if settings.recipe else "the default here"
    if (plan.recipe, plan.frozen_share) != (plans[0].recipe, plans[0].frozen_share):
        reason = f"since tuning the whole encoder would take {duration(workload.seconds(plans[0]))}"
    if plan.frozen and model is not start:  # Now that the encoder's width is known.
        window = model.config.window_tokens
        model = _new_model(settings, plan.recipe, inputs, model, plan.max_tokens, progress)
        model.config.window_tokens = window
    model.config.max_tokens = plan.max_tokens
    _freeze(model.encoder, plan)

    part = f" without the encoder's lowest {plan.frozen_share:.0%}" if plan.frozen_share and not plan.frozen else ""
    time = f" Expect {duration(workload.seconds(plan))} on two cores." if device.type == "cpu" else ""
    progress.say(f"Recipe {plan.recipe}{part}, {reason}: up to {plan.epochs} epochs on {device.type}.{time}")
    if start is None and settings.encoder_name in (DEFAULT_ENCODER, DEFAULT_T5):
        progress.say(language_hint(inputs.train.texts, inputs.taxonomy))
    return model.to(device), plan


def from_encoder(kind: str, encoder: str, taxonomy: Taxonomy, **config: Any) -> HierarchicalClassifier:
    if Path(encoder, TAXONOMY_FILE).exists():
        raise HidecError(f"{encoder} is a hidec checkpoint, not an encoder. To continue it, give it as --start-from.")
    try:
        return MODELS[kind].from_encoder(encoder, taxonomy, **config)
    except HidecError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise HidecError(f"Cannot load the encoder {encoder}: {first_line(error)}") from error


def _new_model(
    settings: Settings,
    recipe: str,
    inputs: Inputs,
    lender: HierarchicalClassifier | None,
    max_tokens: int,
    progress: Progress,
) -> HierarchicalClassifier:
    torch.manual_seed(settings.seed)
    kind = MODELS[settings.model_type]
    config = _checked(kind, recipe_config(settings, recipe, lender.config.hidden_size if lender else 1))
    config = _room_for(settings, inputs) | config | {"single_path": inputs.single_path, "max_tokens": max_tokens}
    if lender is not None:
        return kind.from_encoder(lender.encoder, inputs.taxonomy, lender.tokenizer, **config)
    if settings.encoder == BIGRU:
        length = 2 * CHARACTERS_PER_TOKEN * max(max_tokens, LEXICAL_TOKENS)
        read = (text[:length] for text in inputs.train.texts)
        encoder, tokenizer = build_bigru(read, settings.word_vectors, progress)
        return kind.from_encoder(encoder, inputs.taxonomy, tokenizer, **config)
    return from_encoder(settings.model_type, settings.encoder_name, inputs.taxonomy, **config)


def _continued(model: HierarchicalClassifier, settings: Settings, inputs: Inputs) -> HierarchicalClassifier:
    changes = _checked(type(model), settings.config or {})
    if fixed := changes.keys() - {"threshold", "beam_size", "most_labels", "label_smoothing", "lexical_tokens"}:
        raise HidecError(f"The config's {min(fixed)} belongs to the checkpoint that training starts from.")
    room = {name: max(value, getattr(model.config, name) or 0) for name, value in _room_for(settings, inputs).items()}
    model.config.update(room | changes)
    return model.float()


def _checked(kind: Any, config: dict[str, Any]) -> dict[str, Any]:
    for name, value in config.items():
        if name in OWN_FLAGS:
            raise HidecError(f"Set {name} with {OWN_FLAGS[name]}, not in the config.")
        default = getattr(kind.config_class, name, None)
        if default is not None and not isinstance(value, int | float if type(default) is float else type(default)):
            raise HidecError(f"The config's {name} should be a value such as {default!r}, not {value!r}.")
    return config


def _room_for(settings: Settings, inputs: Inputs) -> dict[str, int]:
    """The search must hold the largest row's labels, and the lexical channel their rivals too."""
    gold = NodeSets.from_lists(inputs.train.labels).with_ancestors(inputs.taxonomy)
    if settings.model == "seq2tree":
        return {"most_labels": max(inputs.taxonomy.depth, 2 * int(gold.counts().max()))}
    widths = np.unique(pair_keys(gold.rows, inputs.taxonomy.levels[gold.nodes]), return_counts=True)[1]
    return {} if inputs.single_path else {"beam_size": max(16, int(widths.max())), "lexical_matches": 256}


def _freeze(encoder: nn.Module, plan: Plan) -> None:
    """A share of the layers is frozen together with the embeddings."""
    if plan.frozen:
        encoder.requires_grad_(False)
    elif plan.frozen_share:
        stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
        layers = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()), default=nn.ModuleList())
        layers[: int(len(layers) * plan.frozen_share + 1e-6)].requires_grad_(False)
        for name, module in encoder.named_modules():
            if name == "embeddings" or isinstance(module, nn.Embedding):
                module.requires_grad_(False)
