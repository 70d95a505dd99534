"""The prototypes for a new edition: the surviving ones, and new ones from names and any examples."""

import numpy as np

from modeling_hidec.evidence.fitting.prototypes import in_context, with_rows
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.prototypes import Prototypes, unit
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.prototype_fit import sum_rows
from modeling_hidec.updating.matching import Match


def update_prototypes(
    model: HierarchicalClassifier, old: Prototypes, match: Match, examples: Corpus, progress: Progress
) -> None:
    taxonomy = match.new
    added = match.added.nonzero()[0]
    parents = taxonomy.first_parents[added]
    has_parent = parents != taxonomy.root
    names = model.embed_names(added.tolist()).cpu().numpy()
    parent_names = np.zeros_like(names)
    parent_names[has_parent] = model.embed_names(parents[has_parent].tolist()).cpu().numpy()

    name_centre = old.name_centre / UNIT
    sums = old.sums()[match.sources]
    sums[added] = unit(in_context(names, parent_names) - name_centre)
    prototypes = Prototypes.from_sums(taxonomy, old.text_centre / UNIT, name_centre, sums)
    model.set_prototypes(with_rows(prototypes, sum_rows(examples, None, progress)))
