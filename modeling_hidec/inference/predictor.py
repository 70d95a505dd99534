"""Texts in, answers out: what the PyTorch models and the ONNX class share. Only numpy is needed."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.automation import (
    SUGGESTIONS,
    Verdict,
    confidences,
    decided,
    foreign_rows,
    has_text,
    listing,
    suggesting,
)
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.inference.calibration import Calibration
from modeling_hidec.inference.decisions import MULTI_PATH_FLOOR, NEGLIGIBLE, Answer, Choice, Rule
from modeling_hidec.inference.input_rows import Row, input_rows, is_one_text
from modeling_hidec.inference.paths import Paths, join_batches
from modeling_hidec.inference.promise import automation_threshold, promised_threshold
from modeling_hidec.inference.scope import LIMITS, Scope

WINDOW = 1024
"""This many texts are tokenised, sorted by length and scored at a time."""
MOST_CELLS = 2**22
"""A batch of a model that scores every node has at most about this many (row, node) pairs."""


class Predictor:
    """A subclass gives `config`, `token_ids` and `score_batch`."""

    config: Any
    name_or_path: str
    folder: Path | None = None
    """Where its files are, if it came from any. For a Hub model this is the cached copy of one commit."""

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        """At least one per text."""
        raise NotImplementedError

    def score_batch(self, tokens: Sequence[Tokens], rule: Rule) -> Paths:
        raise NotImplementedError

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        raise HidecError("Explanations need gradients, so they need the checkpoint that this model was exported from.")

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        raise HidecError("Comparing texts with each other needs the checkpoint that this model was exported from.")

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return self.config.taxonomy

    @property
    def on_cpu(self) -> bool:
        return True

    @property
    def calibration(self) -> Calibration:
        return Calibration.from_settings(self.config)

    @property
    def is_calibrated(self) -> bool:
        """Whether the scores were fitted to validation data since the model last changed."""
        return self.calibration.status == "fitted"

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.taxonomy)

    def rule(self, top_k: int | None = None, leaves_only: bool = False, threshold: float | None = None) -> Rule:
        """How this model's scores become answers."""
        calibration = self.calibration
        return Rule(
            single_path=self.config.decides_one_path,
            threshold=calibration.threshold if threshold is None else threshold,
            implies_ancestors=self.config.implies_ancestors,
            top_k=top_k,
            leaves_only=leaves_only,
            curve=calibration.curve,
            shared=[self.taxonomy.index(id_) for id_ in calibration.shared] if self.is_calibrated else (),
        )

    def decision_rule(
        self,
        top_k: int | None = None,
        leaves_only: bool = False,
        threshold: float | None = None,
        max_depth: int | None = None,
        precision: float | None = None,
        min_score: float | None = None,
        scope: Scope | None = None,
    ) -> Rule:
        """`rule` with all of `predict`'s options."""
        rule = self.rule(top_k, leaves_only, threshold)
        if precision is not None:
            if threshold is not None or min_score is not None:
                raise HidecError("The precision chooses the threshold itself. Leave out threshold and min_score.")
            min_score = promised_threshold(self.calibration, precision, rule.single_path)
            if leaves_only or max_depth is not None or scope is not None:
                warnings.warn(
                    "The precision was promised without limits on the answers, and may not hold.", stacklevel=3
                )
        if min_score is not None and not self.is_calibrated:
            rule = replace(rule, shared=_trunk(self.taxonomy))
        return replace(rule, max_depth=max_depth, min_score=min_score, scope=scope)

    def predict(
        self,
        texts: Iterable[Row],
        *,
        top_k: int | None = None,
        leaves_only: bool = False,
        threshold: float | None = None,
        precision: float | None = None,
        min_score: float | None = None,
        max_depth: int | None = None,
        start: Label | None = None,
        allow: str | Sequence[Label] | None = None,
        block: str | Sequence[Label] | None = None,
        batch_size: int | None = None,
        explain: bool = False,
        automate: float | None = None,
    ) -> list[list[Answer]]:
        """Each text's answers, best first, as `{"id", "label", "path", "score"}`. An empty list means no label.

        Args:
            texts: Texts, rows, a DataFrame or a `Dataset`. A row may have its own `start`, `allow` or `block`.
            top_k: List this many of the likeliest labels instead of deciding.
            leaves_only: Never answer with an inner node.
            threshold: On multi-path data, the least score of an answer, in place of the tuned one.
            precision: Stop at a parent, or abstain, so that this share of the answers is right.
            min_score: Stop at the deepest node with this score, or abstain. It promises nothing.
            max_depth: Answer no deeper than this level.
            start: A node that the texts are known to belong to. Answers lie in its subtree, and it has the score 1.
            allow: Answer only from the subtrees of these labels, each an id, a name or a path.
            block: Never answer from the subtrees of these labels.
            batch_size: Texts per forward pass. By default as many as suit their length and the device.
            explain: Add an `explanation`: for each node on the path, the words that speak for it, with offsets.
            automate: Give each answer a `decision`, so that this share of the `auto` texts is wholly right. A text
                for `review` lists `top_k` suggestions, by default 3, with a `reason`. An empty list is for review.
        """
        verdicts = self.assess(
            texts,
            top_k=top_k,
            leaves_only=leaves_only,
            threshold=threshold,
            precision=precision,
            min_score=min_score,
            max_depth=max_depth,
            start=start,
            allow=allow,
            block=block,
            batch_size=batch_size,
            explain=explain,
            automate=automate,
        )
        return [verdict.listed for verdict in verdicts]

    def assess(
        self,
        texts: Iterable[Row],
        *,
        suggest: bool = False,
        with_confidence: bool = False,
        automate: float | None = None,
        top_k: int | None = None,
        batch_size: int | None = None,
        explain: bool = False,
        **options: Any,
    ) -> list[Verdict]:
        """All that `predict` finds out about each text. It takes the same options.

        Args:
            suggest: Decide, and list `top_k` suggestions besides. `automate` implies it.
            with_confidence: Give each verdict the confidence that it would have without `top_k` and `min_score`.
        """
        if is_one_text(texts):
            raise HidecError("Expected a list of texts, but got one text. Put it in a list.")
        rows = list(input_rows(texts, self.config.text_columns))
        limits = {name: options.pop(name, None) for name in LIMITS}
        has_limits = any(len(row) > 1 for row in rows) or any(value is not None for value in limits.values())
        scope = Scope.of(self.lookup, limits, rows) if rows and has_limits else None
        min_confidence = None if automate is None else self.min_confidence(automate, scope, **options)
        if suggest or automate is not None:
            suggestions = SUGGESTIONS if top_k is None else top_k
            rule = self.decision_rule(scope=scope, **options)
        else:
            suggestions = None
            rule = self.decision_rule(top_k, scope=scope, **options)

        verdicts = []
        for first in range(0, len(rows), WINDOW):
            window = [row["text"] for row in rows[first : first + WINDOW]]
            window_rule = rule.for_rows(first + np.arange(len(window)))
            verdicts += self._assess(
                window, window_rule, suggestions, min_confidence, batch_size, explain, with_confidence
            )
        return verdicts

    def min_confidence(self, automate: float, scope: Scope | None = None, **options: Any) -> float:
        """The confidence from which a row is `auto`. `options` are those of `decision_rule`."""
        if any(options.get(name) is not None for name in ("precision", "min_score", "threshold")):
            raise HidecError("automate chooses the threshold itself. Leave out precision, threshold and min_score.")
        if options.get("leaves_only") or options.get("max_depth") is not None or scope is not None:
            warnings.warn("The automation was promised without limits on the answers, and may not hold.", stacklevel=4)
        return automation_threshold(self.calibration, automate)

    def _assess(
        self,
        texts: list[str],
        rule: Rule,
        suggestions: int | None,
        min_confidence: float | None,
        batch_size: int | None,
        explain: bool,
        with_confidence: bool,
    ) -> list[Verdict]:
        search = replace(rule, floor=_floor(rule)) if suggestions is None else suggesting(rule, suggestions)
        if with_confidence and not rule.single_path:
            search = replace(search, floor=min(search.floor, MULTI_PATH_FLOOR))
        tokens = self.tokenize(texts)
        paths = self.score_tokens(tokens, batch_size, search)
        if rule.min_score is not None or min_confidence is not None:
            paths = paths.of_rows(has_text(texts))  # A model can be sure about nothing at all, from its priors.
        choice = rule.choose(paths, self.taxonomy)
        answers = self._answers(texts, choice, explain)
        familiarities = [None] * len(texts) if paths.familiarity is None else paths.familiarity.tolist()
        is_foreign = (foreign_rows(paths, self.calibration) & has_text(texts)).tolist()

        suggested: Sequence[Sequence[Answer]] = [()] * len(texts)
        if suggestions is not None:
            suggested = self._answers(texts, listing(rule, paths, self.taxonomy, suggestions), explain)

        confidence: Sequence[float | None] = [None] * len(texts)
        if with_confidence:
            plain = replace(rule, top_k=None, min_score=None)
            if rule.top_k is not None and not rule.single_path:  # A search for the top k drops the rival branches.
                paths = self.score_tokens(tokens, batch_size, replace(plain, floor=MULTI_PATH_FLOOR))
            confidence = confidences(plain, plain.choose(paths, self.taxonomy), self.taxonomy).tolist()
        elif suggestions is not None:
            confidence = confidences(rule, choice, self.taxonomy).tolist()

        verdicts = list(map(Verdict, answers, familiarities, is_foreign, suggested, confidence))
        if min_confidence is None:
            return verdicts
        return [decided(verdict, text, min_confidence) for verdict, text in zip(verdicts, texts, strict=True)]

    def _answers(self, texts: list[str], choice: Choice, explain: bool) -> list[list[Answer]]:
        answers = choice.answers(self.taxonomy)
        if self.calibration.marks_answers:
            for own in answers:
                for answer in own:
                    answer["calibrated"] = False
        if explain:
            self.add_explanations(texts, answers, choice.routes())
        return answers

    def score_tokens(self, tokens: Sequence[Tokens], batch_size: int | None = None, rule: Rule | None = None) -> Paths:
        """The paths that `rule` needs of tokenised texts, in their order."""
        rule = rule or self.rule()
        lengths = np.minimum([len(ids) for ids in tokens], self.config.max_tokens)
        scored = []
        for rows in sorted_batches(lengths, self.on_cpu, batch_size, self.most_rows(rule)):
            batch = [tokens[row] for row in rows]
            scored.append((rows, self.score_batch(batch, rule.for_rows(rows))))
        return join_batches(len(tokens), scored)

    def most_rows(self, rule: Rule) -> int:
        """The largest batch whose search stays small."""
        most = 256 if rule.top_k is None else 32
        if self.config.scores_every_node:
            most = min(most, MOST_CELLS // len(self.taxonomy))
        return max(1, most)

    def tokenize(self, texts: Iterable[str], max_tokens: int | None = None) -> list[list[int]]:
        """Token ids, at least one per text and at most `max_tokens`. By default as many as the model reads."""
        if isinstance(texts, str):
            raise HidecError("Expected a list of texts, but got one text. Put it in a list.")
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise HidecError(f"Expected texts, but item {number} is {text!r:.60}.")
        return self.token_ids(texts, max_tokens or self.config.read_tokens) if texts else []


def _trunk(taxonomy: Taxonomy) -> list[int]:
    """The inner nodes that every leaf is below: a lone top node, its only child, and so on."""
    trunk = []
    for layer in taxonomy.layers:
        if len(layer) > 1 or taxonomy.is_leaf[layer[0]]:
            break
        trunk.append(int(layer[0]))
    return trunk


def _floor(rule: Rule) -> float:
    """The score below which no path can change the answers."""
    if rule.top_k is not None:
        return 0.0
    if not rule.single_path:
        return rule.raw_threshold
    return NEGLIGIBLE if rule.scope is None else 0.0
