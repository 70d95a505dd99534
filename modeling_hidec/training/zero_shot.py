"""A classifier from a taxonomy's names and descriptions alone."""

import os
from dataclasses import asdict
from typing import Any

import torch

from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from modeling_hidec.checkpoint.card_options import CardOptions
from modeling_hidec.checkpoint.records import RECORD_VERSION
from modeling_hidec.checkpoint.saving import public_name, save_checkpoint
from modeling_hidec.hardware import best_device
from modeling_hidec.inference.calibration import Calibration, ScoreWeights
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.building import from_encoder
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.language import language_hint
from modeling_hidec.training.lexicon_fit import add_lexicon
from modeling_hidec.training.recipes import LEXICAL_TOKENS
from modeling_hidec.training.settings import DEFAULT_ENCODER
from modeling_hidec.training.warm_start import warm_start
from modeling_hidec.training.workspace import Workspace

WEIGHTS = ScoreWeights(logit_scale=1.0, lexical_weight=1.0, name_weight=3.0)
END_BIAS = -10.0
"""Names cannot tell how often texts stop at an inner node, so answers are leaves."""


@documents_options(CardOptions)
def init(
    taxonomy: Taxonomy | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    encoder: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> HierarchicalClassifier:
    """Make a single-path HiDEC without any training data, save it in `output` and return it."""
    card = take(CardOptions, options, last=True)
    progress = Progress(quiet)
    name = os.fspath(encoder or DEFAULT_ENCODER)
    with Workspace(output, overwrite) as workspace, torch.random.fork_rng(devices=[]):
        taxonomy = taxonomy if isinstance(taxonomy, Taxonomy) else Taxonomy.from_file(taxonomy)
        torch.manual_seed(0)
        model = from_encoder("hidec", name, taxonomy, single_path=True, lexical_tokens=LEXICAL_TOKENS).to(best_device())
        if not encoder:
            progress.say(language_hint([], taxonomy))
        nothing = Corpus(model, Labelled([], []))
        warm_start(model, nothing, None, progress)
        add_lexicon(model, nothing, [], progress)
        model.set_end_biases(slice(None), END_BIAS)
        model.set_calibration(Calibration(weights=WEIGHTS, status="zero-shot"))
        record = {
            "format_version": RECORD_VERSION,
            "settings": {"model": "hidec", "encoder": public_name(name), "recipe": "none: made from the labels' names"},
            "data": {"training_rows": 0, "nodes": len(taxonomy), "nodes_without_examples": len(taxonomy)},
            "best_epoch": 0,
            "scores": None,
            "card": asdict(card),
        }
        save_checkpoint(model, record, workspace)
    progress.say(f"Saved in {workspace.output}. Its scores are not calibrated: `hidec calibrate` fits them to rows.")
    return model
