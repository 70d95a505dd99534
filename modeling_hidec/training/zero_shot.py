"""A classifier from a taxonomy's names and descriptions, without a labelled row."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.predictor import WINDOW
from modeling_hidec.data.abbreviations import Abbreviations, read_abbreviations
from modeling_hidec.data.examples import read_unlabelled
from modeling_hidec.data.known import read_index, row_entries
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.evidence.fitting.adaptation import adapted
from modeling_hidec.evidence.fitting.prototypes import fit_prototypes
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.hardware import named_device
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.records import public_name
from modeling_hidec.storage.saving import save_checkpoint
from modeling_hidec.training.building import from_encoder
from modeling_hidec.training.calibration import UNTUNED
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.known_answers import add_known_rows, store_names
from modeling_hidec.training.language import default_encoder
from modeling_hidec.training.lexicon_fit import add_lexicon
from modeling_hidec.training.priors import NEVER_TAKEN
from modeling_hidec.training.prototype_fit import sum_names, sum_rows, warm_start
from modeling_hidec.training.recipes import EVIDENCE
from modeling_hidec.training.spelling_fit import extend_spelling, start_spelling
from modeling_hidec.training.split import copy_groups
from modeling_hidec.training.workspace import Workspace

MOST_TEXTS = 5000
"""Of more unlabelled texts a sample is encoded, which bounds the time."""


@documents_options(TextOptions, CardOptions)
def init(
    taxonomy: Taxonomy | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    unlabelled: Source | None = None,
    known: Source | None = None,
    abbreviations: Abbreviations | None = None,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> HierarchicalClassifier:
    """Make a single-path HiDEC without any labelled rows, save it in `output` and return it.

    Args:
        unlabelled: Texts like those that it will classify, to which it adapts.
        known: An index of texts and labels. It learns them, and they always get these labels.
        abbreviations: A table of two columns, or a mapping. The model reads each as what it stands for.
    """
    reading = take(TextOptions, options)
    card = take(CardOptions, options, last=True)
    if unlabelled is None and reading != TextOptions():
        raise HidecError("These flags are for --unlabelled FILE. For the taxonomy, use --taxonomy-sheet and the like.")
    target = named_device(device)
    progress = Progress(quiet)
    with Workspace(output, overwrite) as workspace, torch.random.fork_rng(devices=[]):
        taxonomy = taxonomy if isinstance(taxonomy, Taxonomy) else Taxonomy.from_file(taxonomy)
        texts = [] if unlabelled is None else _sample(read_unlabelled(unlabelled, reading, progress), progress)
        meanings = read_abbreviations(abbreviations, progress)
        index = [] if known is None else [read_index(known, taxonomy, None, progress)]
        entries = sum(map(Labelled.of, index), Labelled([], []))
        name = os.fspath(encoder or default_encoder(texts + entries.texts, taxonomy, progress, labelled=False))
        torch.manual_seed(0)
        model = from_encoder("hidec", name, taxonomy, single_path=True, matches_letters=True, **EVIDENCE).to(target)
        model.config.unlabelled_texts = len(texts)
        start_spelling(model)
        extend_spelling(model, entries.texts + texts, meanings)
        known_rows = row_entries(index, progress)
        store_names(model, progress, known_rows)
        add_known_rows(model, known_rows)
        model.remember_texts(entries.texts, are_all=True)
        corpus = Corpus(model, entries)
        prototypes = _prototypes(corpus, texts, progress)
        warm_start(model, prototypes)
        model.set_prototypes(prototypes)
        add_lexicon(model, corpus, corpus.distinct_rows(copy_groups(entries.texts)), progress)
        model.set_end_biases(slice(None), NEVER_TAKEN)
        model.set_calibration(Calibration(weights=UNTUNED, status="zero-shot"))
        recipe = f"none: made {'from names and an index' if index else 'without labelled rows'}"
        record = {
            "settings": {"model": "hidec", "encoder": public_name(name), "recipe": recipe},
            "data": {
                "training_rows": len(entries.texts),
                "unlabelled_rows": len(texts),
                "nodes": len(taxonomy),
                "nodes_without_examples": len(taxonomy) - len(np.unique(corpus.gold().nodes)),
            },
            "best_epoch": 0,
            "scores": None,
            "card": asdict(card),
        }
        save_checkpoint(model, record, workspace)
    progress.say(
        f"Saved in {workspace.output}. Its answers are first guesses. To teach it, label some rows: "
        f"hidec review {output} FILE --output sheet.xlsx"
    )
    return model


def _sample(texts: list[str], progress: Progress) -> list[str]:
    """Distinct texts, so that one which is often repeated cannot take a label over."""
    distinct = list(dict.fromkeys(filter(str.strip, texts)))
    sample = [distinct[row] for row in np.random.default_rng(0).permutation(len(distinct))[:MOST_TEXTS]]
    progress.say(f"Learning the wording of {len(sample):,} different texts, out of {len(texts):,} rows.")
    return sample


def _prototypes(corpus: Corpus, texts: list[str], progress: Progress) -> Prototypes:
    """`corpus` has the rows of any index, and `texts` are unlabelled."""
    model = corpus.model
    names = sum_names(model, None, progress)
    sums = sum_rows(corpus, None, progress)
    if not texts:
        return fit_prototypes(model.taxonomy, names, sums)
    embeddings = np.concatenate([model.embed_texts(part) for part in progress.in_parts("Texts", texts, WINDOW)])
    sums = sums._replace(total=embeddings.sum(0), rows=len(texts))
    return adapted(fit_prototypes(model.taxonomy, names, sums), embeddings)
