"""Builds the untrained model, and settles the recipe."""

from dataclasses import replace

import numpy as np
import torch
from safetensors import SafetensorError
from torch import nn

from constrained_generation.errors import HidecError

from ..auto import MODELS
from ..classifier import HierarchicalClassifier
from ..loading import first_line
from ..modeling_seq2tree import Seq2TreeForHierarchicalClassification
from ..node_sets import NodeSets, pair_keys
from ..progress import Progress
from .inputs import Inputs
from .settings import BIGRU, FULL_BUDGET_SECONDS, Plan, Settings, make_plan, recipe_config
from .words import build_bigru

SAMPLE_ROWS = 2000
OWN_FLAGS = {"single_path": "--single-path", "max_tokens": "--max-tokens", "encoder_config": "--encoder"}


def build(
    settings: Settings, inputs: Inputs, device: torch.device, progress: Progress
) -> tuple[HierarchicalClassifier, Plan]:
    plans = [
        make_plan(settings, recipe, len(inputs.train.texts))
        for recipe in ([settings.recipe] if settings.recipe else ["full"] + ["fast"] * ("fast" in settings.recipes))
    ]
    model = _new_model(settings, plans[0].recipe, inputs, max(plan.max_tokens for plan in plans), progress)
    plans = [replace(plan, max_tokens=min(plan.max_tokens, model.config.max_tokens)) for plan in plans]
    if settings.epochs is None:
        plans = [_with_affordable_epochs(model, inputs, plan) for plan in plans]
    plan, seconds = plans[0], _seconds(model, inputs, plans[0])
    reason = "as asked" if settings.recipe else "the default here"
    if device.type == "cpu" and seconds > FULL_BUDGET_SECONDS and len(plans) > 1:
        reason = f"since full would take {_duration(seconds)}"
        plan, seconds = plans[1], _seconds(model, inputs, plans[1])
        model = _new_model(settings, plan.recipe, inputs, plan.max_tokens, progress)
    model.config.max_tokens = plan.max_tokens
    if plan.frozen:
        model.encoder.requires_grad_(False)
    time = f" Expect {_duration(seconds)} on two cores." if device.type == "cpu" else ""
    progress.say(f"Recipe {plan.recipe}, {reason}: up to {plan.epochs} epochs on {device.type}.{time}")
    return model.to(device), plan


def _new_model(
    settings: Settings, recipe: str, inputs: Inputs, max_tokens: int, progress: Progress
) -> HierarchicalClassifier:
    torch.manual_seed(settings.seed)
    config = recipe_config(settings, recipe)
    kind = MODELS[settings.model]
    for name, value in config.items():
        if name in OWN_FLAGS:
            raise HidecError(f"Set {name} with {OWN_FLAGS[name]}, not in the config.")
        default = getattr(kind.config_class, name, None)
        if default is not None and not isinstance(value, int | float if type(default) is float else type(default)):
            raise HidecError(f"The config's {name} should be a value such as {default!r}, not {value!r}.")
    gold = NodeSets.from_lists(inputs.train.labels).with_ancestors(inputs.taxonomy)
    if settings.model == "seq2tree":
        config.setdefault("most_labels", max(inputs.taxonomy.depth, 2 * int(gold.counts().max())))
    elif not inputs.single_path:  # The beam must hold all that one row has at one level.
        widths = np.unique(pair_keys(gold.rows, inputs.taxonomy.levels[gold.nodes]), return_counts=True)[1]
        config.setdefault("beam_size", max(16, int(widths.max())))
    config |= {"single_path": inputs.single_path, "max_tokens": max_tokens}
    if settings.encoder == BIGRU:
        encoder, tokenizer = build_bigru(inputs.train.texts, settings.word_vectors, progress)
        return kind.from_encoder(encoder, inputs.taxonomy, tokenizer, **config)
    try:
        return kind.from_encoder(settings.encoder_name, inputs.taxonomy, **config)
    except HidecError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise HidecError(f"Cannot load the encoder {settings.encoder_name}: {first_line(error)}") from error


def _with_affordable_epochs(model: HierarchicalClassifier, inputs: Inputs, plan: Plan) -> Plan:
    longer = (replace(plan, epochs=epochs) for epochs in range(plan.epochs_if_quick, plan.epochs, -1))
    return next((option for option in longer if _seconds(model, inputs, option) <= FULL_BUDGET_SECONDS), plan)


def _seconds(model: HierarchicalClassifier, inputs: Inputs, plan: Plan) -> float:
    texts = inputs.train.texts
    sample = model.tokenize(texts[:: 1 + len(texts) // SAMPLE_ROWS], plan.max_tokens)
    tokens = len(texts) * sum(map(len, sample)) // len(sample)
    layers = [module for module in model.encoder.modules() if not isinstance(module, nn.Embedding)]
    weights = sum(p.numel() for layer in layers for p in layer.parameters(False))
    if isinstance(model, Seq2TreeForHierarchicalClassification):  # Its decoder costs as much per label as per token.
        tokens += len(NodeSets.from_lists(inputs.train.labels).with_ancestors(inputs.taxonomy, one_route=True).nodes)
    return plan.seconds_on_small_cpu(tokens, weights)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.0f} hours"
