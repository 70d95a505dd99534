"""Whether a model's promises, warnings and explanations can be trusted, and what an audit finds."""

import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from data_sets import read_split
from harness import read_taxonomy, run_command
from sklearn.metrics import roc_auc_score

import modeling_hidec
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import FlatForHierarchicalClassification, load
from modeling_hidec.core.calibration import PromiseEvidence
from modeling_hidec.core.decisions import MULTI_PATH_FLOOR, Choice, Step
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import STATED_LEVELS, THRESHOLDS, evidence_of, lowest_threshold
from modeling_hidec.metrics.answers import WholeAnswers, answer_scores
from modeling_hidec.metrics.ranking import ranking_scores
from modeling_hidec.metrics.scores import score
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.calibration import answer_counts
from modeling_hidec.training.settings import DEFAULT_ENCODER

TRIALS = 100
DEEP_LEVEL = 3
FLAGGED_SHARE = 0.05
PLANTED_SHARE = 0.05


def automation(data: Path, model: str) -> None:
    """How much --automate accepts, and whether it keeps its promise.

    The model's own promise is applied to the test rows, beside the best threshold in hindsight. Then, in each of 100
    trials, as many test rows as the model set aside are drawn and make the promise anew. A trial fails if its
    threshold gives less than the level on the whole test set, which is the population that its rows were drawn from.
    """
    classifier = load(model)
    evidence = classifier.calibration.automation
    if not evidence:
        raise SystemExit("The model has no rows set aside for a promise.")
    test = answer_test_rows(classifier, data)
    print(f"{test.is_right.mean():.1%} wholly right; {evidence['rows']:,} rows were set aside")

    samples = np.random.default_rng(0).integers(len(test.is_right), size=(TRIALS, evidence["rows"]))
    accepted, wrong = test.counts()
    drawn = [evidence_of(accepted[:, sample], wrong[:, sample]) for sample in samples]
    for level in STATED_LEVELS:
        share, precision = apply_promise(test, evidence, level)
        trials = np.array([apply_promise(test, own, level) for own in drawn])
        print(
            f"At {level}: {share:.1f}% automated, {precision:.1f}% of them right; "
            f"{test.share_in_hindsight(level):.1f}% in hindsight. "
            f"Trials: {trials[:, 0].mean():.1f}% on average, {(trials[:, 1] < 100 * level).sum()} of {TRIALS} fail"
        )


def answer_test_rows(model: Predictor, data: Path) -> WholeAnswers:
    texts, labels = read_split(data, "test")
    gold = NodeSets.from_lists([[model.lookup.find(path) for path in row] for row in labels])
    rule = model.rule()
    paths = model.score_tokens(model.tokenize(texts), rule=rule.for_search(with_confidence=True))
    return WholeAnswers.of(model, rule, paths, gold.with_ancestors(model.taxonomy))


def apply_promise(test: WholeAnswers, evidence: PromiseEvidence, level: float) -> tuple[float, float]:
    """The share of rows that are automated, and their precision. Automating none breaks no promise."""
    threshold = lowest_threshold(evidence, level, single_path=True)
    if threshold is None:
        return 0.0, 100.0
    scores = test.scores(threshold)
    return scores["automated"], scores["automated_precision"]


def precision(data: Path, model: str, *, level: float = 0.9) -> None:
    """The calibration, and the same for --precision. In each trial, a random third of the rows makes the promise."""
    classifier = load(model)
    test = ScoredRows(classifier, data)
    print_scores(test)
    print_own_promise(classifier, test, level)
    print_trials(test, level)


class ScoredRows:
    """A model's scores for the test rows, beside their labels."""

    def __init__(self, model: Predictor, data: Path) -> None:
        texts, rows = read_split(data, "test")
        self.taxonomy = model.taxonomy
        self.rule = model.rule()
        self.labels = NodeSets.from_lists([[model.lookup.find(path) for path in row] for row in rows])
        self.gold = self.labels.with_ancestors(self.taxonomy)
        floor = 0.0 if self.rule.single_path else MULTI_PATH_FLOOR
        self.paths = model.score_tokens(model.tokenize(texts), rule=replace(self.rule, floor=floor))

    def choice(self, threshold: float) -> Choice:
        return replace(self.rule, min_score=threshold).choose(self.paths, self.taxonomy)


def print_scores(test: ScoredRows) -> None:
    calibrated = test.rule.calibrated(test.paths)
    scores = score(test.taxonomy, test.labels, test.rule.node_sets(test.paths, test.taxonomy))
    scores |= ranking_scores(test.labels, test.gold, calibrated.scored_nodes(endings=True), calibrated.scored_nodes())
    print(", ".join(f"{key} {scores[key]:.3f}" for key in ("micro_f1", "macro_f1", "calibration_error")))


def print_own_promise(model: Predictor, test: ScoredRows, precision: float) -> None:
    evidence = model.calibration.evidence
    threshold = lowest_threshold(evidence, precision, test.rule.single_path) if evidence else None
    if threshold is None:
        print(f"The checkpoint does not promise {precision}")
        return
    choice = test.choice(threshold)
    is_deep = test.paths.depths(choice.positions) >= DEEP_LEVEL
    share = len(set(choice.rows[is_deep])) / test.gold.size
    scores = answer_scores(choice, test.gold)
    print(f"At {precision}: {scores}, {share:.1%} of the rows at level {DEEP_LEVEL} or deeper")


def print_trials(test: ScoredRows, precision: float) -> None:
    choices = {threshold: test.choice(threshold) for threshold in THRESHOLDS}
    answers, wrong = answer_counts(test.taxonomy, test.rule, test.paths, test.gold)
    reached = []
    for sample in np.random.default_rng(0).integers(test.gold.size, size=(TRIALS, test.gold.size // 3)):
        evidence = evidence_of(answers[:, sample], wrong[:, sample])
        threshold = lowest_threshold(evidence, precision, test.rule.single_path)
        if threshold is not None:
            reached.append(answer_scores(choices[threshold], test.gold)["answer_precision"] / 100)
    print(f"{len(reached)} of {TRIALS} trials promise it")
    if reached:
        failures = sum(value < precision for value in reached)
        print(f"{failures} of them fail; mean precision {np.mean(reached):.3f}")


def out_of_scope(data: Path, model: str, *, split: str = "test") -> None:
    """How well a model notices texts that belong nowhere. The set needs a split `oos_test`, as clinc150 has."""
    ordinary = read_split(data, split).texts
    verdicts = load(model).assess(ordinary + read_split(data, f"oos_{split}").texts)
    is_ordinary = np.arange(len(verdicts)) < len(ordinary)
    similarities = np.array([verdict.familiarity for verdict in verdicts])
    is_flagged = np.array([verdict.is_foreign for verdict in verdicts])

    caught = similarities[~is_ordinary] < np.quantile(similarities[is_ordinary], FLAGGED_SHARE)
    print(f"AUROC {roc_auc_score(is_ordinary, similarities):.4f}")
    print(f"Flagging {FLAGGED_SHARE:.0%} of the ordinary rows catches {caught.mean():.1%} of the others")
    print(
        f"The model's own threshold flags {is_flagged[is_ordinary].mean():.1%} "
        f"and catches {is_flagged[~is_ordinary].mean():.1%}"
    )


def explanations(data: Path, model: str, *, rows: int = 100) -> None:
    """Whether the explained words matter.

    For the first and the last node of each row's best answer, this deletes the highlighted words, at most half of the
    text, and scores the node again. As a control, it deletes as many random words from the part that the model reads.
    A node that then leaves the beam counts as scoring 0.
    """
    classifier = load(model)
    texts = truncate(classifier, read_split(data, "test").texts[:rows])
    answers = classifier.predict(texts, top_k=1, explain=True)
    random = np.random.default_rng(0)
    for title, position in (("first node", 0), ("last node", -1)):
        steps = [answer["explanation"][position] for [answer] in answers]
        print(f"{title}: {compare_deletions(classifier, texts, steps, random)}")


def truncate(model: HierarchicalClassifier, texts: list[str]) -> list[str]:
    """The part of each text that the encoder reads."""
    encoded = model.tokenizer(
        texts,
        truncation=True,
        max_length=model.config.max_tokens,
        return_offsets_mapping=True,
    )
    ends = [max(end for _, end in offsets) for offsets in encoded["offset_mapping"]]
    return [text[:end] for text, end in zip(texts, ends, strict=True)]


def compare_deletions(
    model: HierarchicalClassifier,
    texts: list[str],
    explanations: list[Step],
    random: np.random.Generator,
) -> str:
    """`explanations` holds, for each text, one node's `id` and its highlighted `words`."""
    without_highlighted = []
    without_random = []
    for text, explanation in zip(texts, explanations, strict=True):
        words = [match.span() for match in re.finditer(r"\w+", text)]
        highlighted = [(word["start"], word["end"]) for word in explanation["words"]]
        highlighted = highlighted[: len(words) // 2]
        picks = random.permutation(len(words))[: len(highlighted)]
        without_highlighted.append(without(text, highlighted))
        without_random.append(without(text, [words[pick] for pick in picks]))

    nodes = [model.taxonomy.index(explanation["id"]) for explanation in explanations]
    before = node_scores(model, texts, nodes)
    after = node_scores(model, without_highlighted, nodes)
    control = node_scores(model, without_random, nodes)
    standard_error = (control - after).std() / len(texts) ** 0.5
    return (
        f"mean score {before.mean():.3f}; without the highlighted words {after.mean():.3f}; "
        f"without random ones {control.mean():.3f} "
        f"(difference ± {standard_error:.3f} standard error, {len(texts)} rows)"
    )


def without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


def node_scores(model: HierarchicalClassifier, texts: list[str], nodes: list[int]) -> np.ndarray:
    """`[texts]`: each text's score for its own node."""
    paths = model.score_tokens(model.tokenize(texts))
    is_own_node = paths.nodes == np.array(nodes)[paths.rows]
    scores = np.zeros(len(texts))
    np.maximum.at(scores, paths.rows[is_own_node], paths.scores[is_own_node])
    return scores


def audit(data: Path, *, siblings: bool = False, time_encoding: bool = False) -> None:
    """How many planted errors `hidec audit` puts in its worst tenth.

    Of a single-path set's training rows, 5% get another leaf: any one, or with --siblings one below the nearest
    ancestor that has another.
    """
    taxonomy = read_taxonomy(data)
    leaves = [taxonomy.path(leaf) for leaf in taxonomy.is_leaf.nonzero()[0].tolist()]
    texts, labels = read_split(data, "train")

    random = np.random.default_rng(1)
    planted = random.choice(len(texts), int(PLANTED_SHARE * len(texts)), replace=False).tolist()
    for row in planted:
        others = wrong_leaves(leaves, labels[row][0], siblings)
        labels[row] = [others[random.integers(len(others))]]

    started = time.process_time()
    lines = modeling_hidec.audit(
        list(zip(texts, labels, strict=True)), taxonomy=taxonomy, rows=len(texts) // 10, quiet=True
    )
    seconds = time.process_time() - started
    found = len(set(planted) & {line["row"] for line in lines})
    print(f"{found / len(planted):.1%} of {len(planted):,} errors are in the worst tenth; {seconds:.0f} CPU-seconds")
    if time_encoding:
        started = time.process_time()
        FlatForHierarchicalClassification.from_encoder(DEFAULT_ENCODER, taxonomy).embed_texts(texts)
        print(f"Encoding the rows alone: {time.process_time() - started:.0f} CPU-seconds")


def wrong_leaves(leaves: list[list[str]], right: list[str], siblings: bool) -> list[list[str]]:
    for depth in reversed(range(len(right) if siblings else 1)):
        if others := [leaf for leaf in leaves if leaf[:depth] == right[:depth] and leaf != right]:
            return others
    raise ValueError("The taxonomy has only one leaf.")


if __name__ == "__main__":
    run_command(__doc__, automation, precision, out_of_scope, explanations, audit)
