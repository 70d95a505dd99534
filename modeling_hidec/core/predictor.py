"""Texts in, answers out: what the PyTorch models and the runtime without torch share. Only numpy is needed."""

import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import SUGGESTIONS, Verdict, confidences, decided, foreign_rows
from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import KNOWN, MODEL, Answer, Choice, Rule
from modeling_hidec.core.input_rows import SAMPLE_ROWS, Row, input_rows, is_one_text
from modeling_hidec.core.known import (
    CORRECTED,
    CORRECTIONS,
    KNOWN_NAMES,
    KNOWN_ROWS,
    Corrections,
    KnownTable,
    find_known,
    key_of,
    with_disputes,
    with_known,
)
from modeling_hidec.core.limits import LIMITS, Scope
from modeling_hidec.core.paths import BY_PERSON, Paths, join_batches
from modeling_hidec.core.promise import Promise
from modeling_hidec.core.rule_table import Hit, RuleTable, rule_table
from modeling_hidec.core.ruled_paths import are_narrowed, ruled_paths, with_rule
from modeling_hidec.core.spelling import SPELLING, Spelling
from modeling_hidec.core.text import is_punctuation, readable, text_digests
from modeling_hidec.evidence.letters import Letters
from modeling_hidec.evidence.lexicon import Bag, Lexicon
from modeling_hidec.evidence.masses import LetterMatches, Masses
from modeling_hidec.evidence.prototypes import LEAST_AT_ONCE, Prototypes
from modeling_hidec.evidence.scorer import LexicalScorer

WINDOW = 1024
"""This many texts are tokenised, sorted by length and scored at a time."""
MOST_CELLS = 2**22
"""A batch of a model that scores every node has at most about this many (row, node) pairs."""
MOST_CHILDREN = 2**21
"""A batch of a model that searches the tree has about this many (row, child) pairs under the widest parent."""
EMPTY_TEXTS = ("", "\N{CUNEIFORM SIGN A}", *string.punctuation)
"""Their tokens say nothing: the special ones, the one for unknown characters, and punctuation."""
LEXICON = "lexical"
PROTOTYPES = "prototype_buffers"
"""The stored groups of the evidence, by their names among a checkpoint's weights."""
TRAINING_TEXTS = "training_texts"
"""The stored group with the digests of the texts that a model has learnt from."""
_ONE_TEXT = "Expected a list of texts, but got one text. Put it in a list."

Arrays = Mapping[str, np.ndarray]
Built = TypeVar("Built")


class Predictor:
    """A subclass gives `config` and the methods that are not implemented here."""

    config: Any
    name_or_path: str
    folder: Path | None = None
    """Where its files are, if it came from any. For a Hub model this is the cached copy of one commit."""

    def stored(self, group: str, build: Callable[[Arrays], Built]) -> Built | None:
        """What `build` makes of a group of the model's tables, if it has that group. It is built only once."""
        raise NotImplementedError

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        """At least one per text."""
        raise NotImplementedError

    def decode_tokens(self, tokens: Sequence[Tokens]) -> list[str]:
        """The texts again, without the special tokens."""
        raise NotImplementedError

    def score_batch(self, tokens: Sequence[Tokens], rules: Sequence[Rule]) -> list[Paths]:
        """The texts are encoded once, and searched under each rule."""
        raise NotImplementedError

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        raise NotImplementedError

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """`[texts, hidden]`: the encoder's vector for each text, of length 1."""
        raise NotImplementedError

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

    @property
    def precision_promise(self) -> Promise:
        return Promise(self.calibration, automates=False, single_path=self.config.decides_one_path)

    @property
    def automation_promise(self) -> Promise:
        return Promise(self.calibration, automates=True)

    @property
    def training_digests(self) -> Ints:
        """The sorted `text_digests` of the texts that it has learnt from, as far as it keeps them."""
        digests = self.stored(TRAINING_TEXTS, lambda arrays: arrays["digests"])
        return np.zeros(0, np.int64) if digests is None else digests

    def has_learnt(self, texts: Sequence[str]) -> Bools:
        """`[texts]`: whether each is a copy of a training text."""
        if not len(self.training_digests):
            return np.zeros(len(texts), bool)
        return np.isin(text_digests(texts), self.training_digests)

    @property
    def known_names(self) -> KnownTable | None:
        return self.stored(KNOWN_NAMES, lambda arrays: KnownTable(**arrays))

    @property
    def known_rows(self) -> KnownTable | None:
        return self.stored(KNOWN_ROWS, lambda arrays: KnownTable(**arrays))

    @property
    def corrections(self) -> Corrections | None:
        return self.stored(CORRECTIONS, lambda arrays: Corrections(**arrays))

    @property
    def corrected_digests(self) -> Ints:
        digests = self.stored(CORRECTED, lambda arrays: arrays["digests"])
        return np.zeros(0, np.int64) if digests is None else digests

    @property
    def spelling(self) -> Spelling | None:
        return self.stored(SPELLING, Spelling.from_stored)

    def known_labels(self, texts: Sequence[str], tables: Sequence[KnownTable | None] | None = None) -> NodeSets:
        """As `find_known` gives them, by default from all the model's tables."""
        present = list(filter(None, tables or (self.known_names, self.known_rows)))
        keys = [key_of(text) if present else None for text in texts]
        return find_known(present, keys, self.taxonomy, self.config.decides_one_path)

    @property
    def lexicon(self) -> Lexicon | None:
        return self.stored(LEXICON, Lexicon.from_stored)

    @property
    def prototypes(self) -> Prototypes | None:
        return self.stored(PROTOTYPES, partial(Prototypes.from_stored, self.taxonomy))

    def bag_of(self, tokens: Sequence[Tokens]) -> Bag | None:
        return Bag.of(tokens, self.lexicon.idf, self.config.lexical_fading) if self.lexicon else None

    def scorer(self, bag: Bag | None, pooled: Floats | None = None, letters: LetterMatches = ()) -> LexicalScorer:
        """What the evidence adds to the network's logits for a batch. `pooled` is `[rows, hidden]`."""
        masses = None
        if pooled is not None and self.prototypes:
            masses = Masses(self.prototypes, pooled, self.config.nearest_prototypes, letters)
        return LexicalScorer(self.taxonomy, self.config, self.lexicon, bag, masses)

    def letter_matches(self, tokens: Sequence[Tokens]) -> LetterMatches:
        """They come from the tokens, so that `forward` finds the same as `predict`."""
        return self._letters.matches(self.decode_tokens(tokens)) if self.config.matches_letters else ()

    @cached_property
    def _letters(self) -> Letters:
        return Letters(self.taxonomy)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.taxonomy)

    def rule(
        self,
        top_k: int | None = None,
        leaves_only: bool = False,
        threshold: float | None = None,
        max_depth: int | None = None,
        precision: float | None = None,
        min_score: float | None = None,
        scope: Scope | None = None,
        rules: RuleTable | None = None,
    ) -> Rule:
        """How this model's scores become answers, under these options of `predict`."""
        calibration = self.calibration
        rule = Rule(
            single_path=self.config.decides_one_path,
            threshold=calibration.threshold if threshold is None else threshold,
            implies_ancestors=self.config.implies_ancestors,
            top_k=top_k,
            leaves_only=leaves_only,
            max_depth=max_depth,
            scope=scope,
            curve=calibration.curve,
            shared=[self.taxonomy.index(id_) for id_ in calibration.shared] if self.is_calibrated else (),
        )
        if precision is not None:
            if threshold is not None or min_score is not None:
                raise HidecError("The precision chooses the threshold itself. Leave out threshold and min_score.")
            _refuse_limits(rule, "precision")
            promise = self.precision_promise.under(rules)
            min_score = promise.required_threshold(precision)
            if rules and rules.narrows and not promise.covers_rules:
                raise HidecError(
                    "Some rules leave a choice to the model, and its precision was not measured with them. "
                    "Run `hidec calibrate` with these --rules first, or use min_score in place of precision."
                )
        if min_score is not None and not self.is_calibrated:
            rule = replace(rule, shared=_trunk(self.taxonomy))
        return replace(rule, min_score=min_score)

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
        rules: Any = None,
        language: str | None = None,
    ) -> list[list[Answer]]:
        """Each text's answers, best first, as `{"id", "label", "path", "score", "source"}`. It may have none.

        Args:
            texts: Texts, rows, a DataFrame or a `Dataset`. A row in a list may have its own `start`, `allow` or
                `block`. A text with nothing readable gets no label.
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
            rules: A file, a frame or rows with a `label`, which fix or narrow a row's answer by its other columns.
            language: Name the answers in this language, such as `de`, if the taxonomy came in several.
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
            rules=rules,
            language=language,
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
        known: KnownTable | None = None,
        rules: Any = None,
        language: str | None = None,
        with_embeddings: bool = False,
        **options: Any,
    ) -> list[Verdict]:
        """All that `predict` finds out about each text. It takes the same options.

        Args:
            suggest: Decide, and list `top_k` suggestions besides. `automate` implies it.
            with_confidence: Give each verdict the confidence that it would have without `top_k` and `min_score`.
            with_embeddings: Give each verdict its text's `embed_texts`, without encoding it again.
            known: Further known answers, which go before the model's own and before the `rules`.
        """
        if is_one_text(texts):
            raise HidecError(_ONE_TEXT)
        rows = list(input_rows(texts, self.config.text_columns))
        names = self.taxonomy.in_language(language)
        hits: list[Hit | None] = [None] * len(rows)
        if rules is not None:
            rules = options["rules"] = rule_table(rules, self.lookup, [row.cells for row in rows[:SAMPLE_ROWS]])
            hits = self.hits_of(rules, [row["text"] for row in rows], [row.cells for row in rows], known)
        is_unmeasured = are_narrowed(hits) & (not self.automation_promise.under(rules).covers_rules)
        limits = {name: options.pop(name, None) for name in LIMITS}
        has_limits = any(len(row) > 1 for row in rows) or any(value is not None for value in limits.values())
        scope = Scope.of(self.lookup, limits, rows or [{}]) if has_limits else None
        min_confidence = None if automate is None else self.min_confidence(automate, scope, **options)
        if suggest or automate is not None:
            suggestions = SUGGESTIONS if top_k is None else top_k
            rule = self.rule(scope=scope, **options)
        else:
            suggestions = None
            rule = self.rule(top_k, scope=scope, **options)

        verdicts: list[Verdict] = []
        for first in range(0, len(rows), WINDOW):
            part = slice(first, first + WINDOW)
            window = [row["text"] for row in rows[part]]
            window_rule = replace(rule, with_embeddings=with_embeddings).for_rows(first + np.arange(len(window)))
            search = partial(self.paths_of, window, batch_size=batch_size, known=known, hits=hits[part])
            found, paths = self._assess(window, window_rule, search, names, suggestions, explain, with_confidence)
            if min_confidence is not None:
                found = decided(found, paths, min_confidence, is_unmeasured[part])
            if paths.embeddings is not None:
                found = [own._replace(embedding=vector) for own, vector in zip(found, paths.embeddings, strict=True)]
            verdicts += map(with_rule, found, hits[part])
        return verdicts

    def hits_of(
        self, rules: RuleTable, texts: Sequence[str], rows: Sequence[Mapping[str, Any]], known: KnownTable | None = None
    ) -> list[Hit | None]:
        """Each row's rule. It leaves the row free if the text is a correction: one of `known`, or a stored one."""
        is_corrected = self.known_labels(texts, [known]).counts() > 0
        if len(self.corrected_digests):
            is_stored = np.isin([key.digest if key else 0 for key in map(key_of, texts)], self.corrected_digests)
            is_corrected |= is_stored & (self.known_labels(texts, [self.known_rows, known]).counts() > 0)
        pairs = zip(map(rules.hit, rows), is_corrected, strict=True)
        return [Hit(hit.row, (), is_fixed=False) if hit and is_free else hit for hit, is_free in pairs]

    def min_confidence(self, automate: float, scope: Scope | None = None, **options: Any) -> float:
        """The confidence from which a row is `auto`. `options` are those of `rule`."""
        if any(options.get(name) is not None for name in ("precision", "min_score", "threshold")):
            raise HidecError("automate chooses the threshold itself. Leave out precision, threshold and min_score.")
        _refuse_limits(self.rule(scope=scope, **options), "automate")
        return self.automation_promise.under(options.get("rules")).required_threshold(automate)

    def _assess(
        self,
        texts: list[str],
        rule: Rule,
        search: Callable[[list[Rule]], list[Paths]],
        taxonomy: Taxonomy,
        suggestions: int | None,
        explain: bool,
        with_confidence: bool,
    ) -> tuple[list[Verdict], Paths]:
        """Answers, suggestions and confidences each come from the search that gives them when asked for alone."""
        has_confidence = with_confidence or suggestions is not None
        rules = {"answers": rule.for_search(has_confidence)}
        if suggestions is not None:
            rules["suggestions"] = rule.listing(suggestions)
        plain = replace(rule, top_k=None, min_score=None)
        if has_confidence and (rule.top_k is not None or rule.min_score is not None):
            rules["plain"] = plain.for_search(with_confidence=True)
        found = dict(zip(rules, search(list(rules.values())), strict=True))

        paths = found["answers"]
        choice = rule.choose(paths, taxonomy)
        answers = self._answers(texts, choice, taxonomy, explain)
        familiarities = [None] * len(texts) if paths.familiarity is None else paths.familiarity.tolist()
        is_foreign = foreign_rows(paths, self.calibration).tolist()

        suggested: Sequence[Sequence[Answer]] = [()] * len(texts)
        if suggestions is not None:
            listed = rules["suggestions"].choose(found["suggestions"], taxonomy)
            suggested = self._answers(texts, listed, taxonomy, explain)

        confidence: Sequence[float | None] = [None] * len(texts)
        if has_confidence:
            plain_choice = plain.choose(found["plain"], taxonomy) if "plain" in found else choice
            confidence = confidences(plain, plain_choice, taxonomy).tolist()

        unanswered = np.where(paths.rows_by(BY_PERSON), KNOWN, MODEL).tolist()
        sources = [own[0]["source"] if own else source for own, source in zip(answers, unanswered, strict=True)]
        return list(map(Verdict, answers, familiarities, is_foreign, suggested, confidence, sources)), paths

    def _answers(self, texts: list[str], choice: Choice, taxonomy: Taxonomy, explain: bool) -> list[list[Answer]]:
        answers = choice.answers(taxonomy)
        if not self.is_calibrated:
            for own in answers:
                for answer in own:
                    answer["calibrated"] = False
        if explain:
            self.add_explanations(texts, answers, choice.routes())
            for step in (step for own in answers for answer in own for step in answer["explanation"]):
                step["name"] = taxonomy.names[taxonomy.index(step["id"])]
        return answers

    def paths_of(
        self,
        texts: Sequence[str],
        rules: Sequence[Rule],
        batch_size: int | None = None,
        known: KnownTable | None = None,
        hides_held_out: bool = False,
        hits: Sequence[Hit | None] = (),
    ) -> list[Paths]:
        """The whole way from texts to the paths that each rule decides on.

        Args:
            known: As in `assess`.
            hides_held_out: The rows that training held out are answered as they were then, for scores to be true.
            hits: The user's rule for each text.
        """
        if any(hits):
            search = partial(self.paths_of, batch_size=batch_size, known=known, hides_held_out=hides_held_out)
            return ruled_paths(search, texts, rules, hits, self.taxonomy)
        found = self.search(self.tokenize(texts), rules, batch_size)
        of_rows = list(filter(None, (self.known_rows, known)))
        of_names = [self.known_names] if self.known_names else []
        if not (of_names or of_rows):
            return found
        keys = list(map(key_of, texts))
        labels = find_known(of_names + of_rows, keys, self.taxonomy, self.config.decides_one_path)
        is_disputed = np.any([table.holds(keys) for table in of_rows], 0) & (labels.counts() == 0)
        if hides_held_out:
            is_learnt = self.has_learnt(texts)
            names = find_known(of_names, keys, self.taxonomy, self.config.decides_one_path)
            labels = labels.where(is_learnt[labels.rows]).union(names.where(~is_learnt[names.rows]))
            is_disputed &= is_learnt
        return [
            with_disputes(with_known(paths, rule, self.taxonomy, labels), rule, is_disputed)
            for paths, rule in zip(found, rules, strict=True)
        ]

    def score_tokens(self, tokens: Sequence[Tokens], batch_size: int | None = None, rule: Rule | None = None) -> Paths:
        """The paths that `rule` needs of tokenised texts, in their order."""
        [paths] = self.search(tokens, [rule or self.rule()], batch_size)
        return paths

    def search(self, tokens: Sequence[Tokens], rules: Sequence[Rule], batch_size: int | None = None) -> list[Paths]:
        """`score_tokens` for each of several rules. A text with nothing readable has no paths."""
        lengths = np.minimum([len(ids) for ids in tokens], self.config.max_tokens)
        batches = sorted_batches(lengths, self.on_cpu, batch_size, min(map(self.most_rows, rules)))

        def scored(rows: Ints) -> list[Paths]:
            own_rules = [rule.for_rows(rows) for rule in rules]
            found = self.score_batch([tokens[row] for row in rows], own_rules)
            if self.corrections and self.known_rows:
                found = list(self.corrections.applied(found, own_rules, self.taxonomy, self.known_rows))
            return found if rules[0].with_embeddings else [paths._replace(embeddings=None) for paths in found]

        has_text = self.has_text(tokens)
        by_rule = zip(*self.map_batches(scored, batches), strict=True)
        return [join_batches(len(tokens), list(zip(batches, own, strict=True))).of_rows(has_text) for own in by_rule]

    def map_batches(self, work: Callable[[Ints], Built], batches: list[Ints]) -> list[Built]:
        return list(map(work, batches))

    def has_text(self, tokens: Sequence[Tokens]) -> Bools:
        """`[texts]`: whether the model can read anything in each. From nothing at all it would answer by its priors."""
        return np.array([not self._empty_tokens.issuperset(ids) for ids in tokens], bool)

    @cached_property
    def _empty_tokens(self) -> frozenset[int]:
        return frozenset().union(*self.token_ids(list(EMPTY_TEXTS), self.config.read_tokens))

    def most_rows(self, rule: Rule) -> int:
        """The largest batch whose search stays small."""
        return min(256 if rule.top_k is None else 32, self._most_rows_searched)

    @cached_property
    def _most_rows_searched(self) -> int:
        if self.config.scores_every_node:
            return max(1, MOST_CELLS // len(self.taxonomy))
        return max(LEAST_AT_ONCE, MOST_CHILDREN // int(self.taxonomy.child_counts.max()))

    def tokenize(self, texts: Iterable[str], max_tokens: int | None = None) -> list[list[int]]:
        """The ids of the `readable`, spelled texts: at least one each, and at most `max_tokens` or what it reads."""
        if isinstance(texts, str):
            raise HidecError(_ONE_TEXT)
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise HidecError(f"Expected texts, but item {number} is {text!r:.60}.")
        texts = ["" if is_punctuation(text) else text for text in map(readable, texts)]
        if spelling := self.spelling:
            texts = list(map(spelling.apply, texts))
        return self.token_ids(texts, max_tokens or self.config.read_tokens) if texts else []


def _trunk(taxonomy: Taxonomy) -> list[int]:
    """The inner nodes that every leaf is below: a lone top node, its only child, and so on."""
    trunk = []
    for layer in taxonomy.layers:
        if len(layer) > 1 or taxonomy.is_leaf[layer[0]]:
            break
        trunk.append(int(layer[0]))
    return trunk


def _refuse_limits(rule: Rule, option: str) -> None:
    """A limit changes which rows are answered, and with what. The rows that back a promise had none."""
    if rule.has_limits:
        raise HidecError(
            f"The promise behind {option} was measured without limits on the answers, and does not hold with them. "
            f"Leave out start, allow, block, max_depth and leaves_only, or use min_score in place of {option}."
        )
