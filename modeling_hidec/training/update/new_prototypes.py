"""The prototypes for a new edition: the surviving ones, and new ones from names and any examples."""

from constrained_generation.arrays import Floats, Ints
from modeling_hidec.evidence.fitting.prototypes import centred_sums, family_terms, with_rows
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.prototype_fit import sum_names, sum_rows, warm_start
from modeling_hidec.training.update.matching import Match


def update_prototypes(
    model: HierarchicalClassifier, old_model: HierarchicalClassifier, match: Match, examples: Corpus, progress: Progress
) -> None:
    """A reworded node keeps its rows, and exchanges its old name for the new one."""
    old = old_model.prototypes
    assert old is not None
    name_centre = old.name_centre / UNIT
    added = match.added.nonzero()[0]
    reworded = match.reworded.nonzero()[0]
    sums = old.sums()[match.sources]
    sums[added] = _name_rows(model, added, name_centre, progress)
    sums[reworded] += _name_rows(model, reworded, name_centre, progress)
    sums[reworded] -= _name_rows(old_model, match.sources[reworded], name_centre, progress)
    sums[added] += family_terms(match.new, sums, added)
    prototypes = Prototypes.from_sums(match.new, old.text_centre / UNIT, name_centre, sums)
    prototypes = with_rows(prototypes, sum_rows(examples, None, progress))
    model.set_prototypes(prototypes)
    if not old_model.is_tuned:
        warm_start(model, prototypes)


def _name_rows(model: HierarchicalClassifier, nodes: Ints, centre: Floats, progress: Progress) -> Floats:
    """`[nodes, hidden]`: what each node's name and synonyms add to its prototype."""
    return centred_sums(sum_names(model, None, progress, nodes), centre)[nodes]
