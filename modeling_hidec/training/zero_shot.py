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
from modeling_hidec.evidence.fitting.prototypes import fit_prototypes
from modeling_hidec.hardware import best_device, named_device
from modeling_hidec.inference.calibration import Calibration
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.building import from_encoder
from modeling_hidec.training.calibration import untuned_weights
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.language import default_encoder
from modeling_hidec.training.lexicon_fit import add_lexicon
from modeling_hidec.training.priors import NEVER_TAKEN
from modeling_hidec.training.prototype_fit import embed_labels, sum_rows, warm_start
from modeling_hidec.training.recipes import EVIDENCE
from modeling_hidec.training.workspace import Workspace


@documents_options(CardOptions)
def init(
    taxonomy: Taxonomy | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> HierarchicalClassifier:
    """Make a single-path HiDEC without any training data, save it in `output` and return it."""
    card = take(CardOptions, options, last=True)
    target = best_device() if device is None else named_device(device)
    progress = Progress(quiet)
    with Workspace(output, overwrite) as workspace, torch.random.fork_rng(devices=[]):
        taxonomy = taxonomy if isinstance(taxonomy, Taxonomy) else Taxonomy.from_file(taxonomy)
        name = os.fspath(encoder or default_encoder([], taxonomy, progress))
        torch.manual_seed(0)
        model = from_encoder("hidec", name, taxonomy, single_path=True, **EVIDENCE).to(target)
        nothing = Corpus(model, Labelled([], []))
        prototypes = fit_prototypes(taxonomy, embed_labels(model, None, progress), sum_rows(nothing, None, progress))
        warm_start(model, prototypes)
        model.set_prototypes(prototypes)
        add_lexicon(model, nothing, [], progress)
        model.set_end_biases(slice(None), NEVER_TAKEN)
        model.set_calibration(Calibration(weights=untuned_weights(model), status="zero-shot"))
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
