"""Counts how the rows that were set aside fare at each threshold. Both promises rest on these counts."""

from dataclasses import replace

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import min_familiarity
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import THRESHOLDS, evidence_of
from modeling_hidec.metrics.answers import WholeAnswers, outcomes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.copies import is_first_copy
from modeling_hidec.training.split import ValidationRoles


def keep_evidence(model: HierarchicalClassifier, paths: Paths, gold: NodeSets, roles: ValidationRoles) -> None:
    """Give a calibrated model its promises. `gold` includes the ancestors.

    The rows may also set the bar for foreign texts: given the bar, those above it are still a random sample.
    """
    if paths.familiarity is not None and (bar := min_familiarity(paths.familiarity[paths.has_text])) is not None:
        model.set_calibration(replace(model.calibration, min_familiarity=bar))
    if roles.tests.any():
        model.set_calibration(_with_evidence(model, paths, gold, roles))


def _with_evidence(model: Predictor, paths: Paths, gold: NodeSets, roles: ValidationRoles) -> Calibration:
    """People skip the hard rows. So any answer to a row that was drawn, but not labelled, counts as wrong."""
    parts = [_counts(model, paths.of_rows(roles.tests), gold)[..., roles.tests]]
    if skipped := [text for text in roles.unchecked if text is not None]:
        no_labels = NodeSets.from_lists([[]] * len(skipped))
        parts.append(_counts(model, model.paths_of(skipped, [model.rule()])[0], no_labels))
    deleted = len(roles.unchecked) - len(skipped)
    parts.append(np.ones((*parts[0].shape[:-1], deleted), np.int64))

    is_distinct = np.append(is_first_copy(roles.groups[roles.tests]), np.ones(len(roles.unchecked), bool))
    evidence, automation = (evidence_of(answers, wrong, is_distinct) for answers, wrong in np.concatenate(parts, -1))
    return replace(model.calibration, evidence=evidence, automation=automation)


def _counts(model: Predictor, paths: Paths, gold: NodeSets) -> Ints:
    """`[2, 2, THRESHOLDS, rows]`: for `precision` and then for `automate`, the answers and the wrong ones."""
    rule = model.rule()
    whole = WholeAnswers.of(model, rule, paths, gold)
    return np.array([answer_counts(model.taxonomy, rule, paths, gold), whole.counts()])


def answer_counts(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets) -> tuple[Ints, Ints]:
    """Both are `[THRESHOLDS, rows]`: how many answers each row gets, and how many of them are wrong."""
    found = [outcomes(replace(rule, min_score=least).choose(paths, taxonomy), gold) for least in THRESHOLDS]
    return np.array([own.answers for own in found]), np.array([own.wrong for own in found])
