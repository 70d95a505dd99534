"""The interface that every model type shares: texts in, answers out, and whole checkpoints."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput, cached_file

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError
from constrained_generation.lookup import Label, Lookup
from constrained_generation.taxonomy import Taxonomy

from .batching import Text, pad, sorted_batches, valid_unicode
from .configuration_base import HierarchicalConfig
from .decisions import Answer, Paths, Rule, join_batches
from .explanations import add_explanations
from .node_sets import PADDING, NodeSets, pad_rows

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
PUSH_OPTIONS = ("push_to_hub", "repo_id", "token", "private", "commit_message", "create_pr")


@dataclass
class ClassifierOutput(ModelOutput):
    """
    Args:
        loss: The mean over the rows, when labels are given.
        nodes: `[rows, most answers]`: the answers' node numbers, best first, padded with -100. Not computed in
            training mode when labels are given.
        scores: `[rows, most answers]`: their scores, padded with 0.
        sequences: With HiDEC's `output_attentions`: each row's sub-hierarchy sequence, as names and markers.
        attentions: Per decoder layer `[rows, heads, sequence, sequence]`: the masked self-attention.
        cross_attentions: Per decoder layer `[rows, heads, sequence, text length]`: the text-hierarchy attention.
    """

    loss: Tensor | None = None
    nodes: Tensor | None = None
    scores: Tensor | None = None
    sequences: list[list[str]] | None = None
    attentions: tuple[Tensor, ...] | None = None
    cross_attentions: tuple[Tensor, ...] | None = None


def pair_products(queries: Tensor, table: Callable[[Tensor], Tensor], owners: Ints, rows: Ints) -> Tensor:
    """`queries[owner] . table(row)` per pair, in full precision: one matrix product, unless most of it is waste."""
    distinct, columns = np.unique(rows, return_inverse=True)
    index = partial(torch.as_tensor, device=queries.device)
    vectors = table(index(distinct)).float()
    with torch.autocast(queries.device.type, enabled=False):
        if len(queries) * len(distinct) <= 256 * len(rows):
            return (queries @ vectors.T).flatten().index_select(0, index(owners * len(distinct) + columns))
        return (queries.index_select(0, index(owners)) * vectors.index_select(0, index(columns))).sum(-1)


class HierarchicalClassifier(PreTrainedModel):
    """A model that carries its taxonomy and its tokenizer. A model type adds `forward`, `encode` and the two below."""

    config: HierarchicalConfig
    label_tables: ClassVar[tuple[str, ...]] = ()
    """The embedding modules with a row per label, of which a step uses only a few."""
    accepts_loss_kwargs = False
    tokenizer: PreTrainedTokenizerBase = None

    def score_paths(self, **inputs: Tensor) -> Paths:
        """The likeliest paths for a batch from `collate`, without its labels."""
        raise NotImplementedError

    def summed_log_scores(self, text: Text, nodes: Ints) -> Tensor:
        """The sum of the log-scores of one node per row of `text`, for explanations to differentiate."""
        raise NotImplementedError

    @property
    def taxonomy(self) -> Taxonomy:
        return self.config.taxonomy

    def rule(self, top_k: int | None = None, leaves_only: bool = False, threshold: float | None = None) -> Rule:
        """How this model's scores become answers."""
        threshold = self.config.threshold if threshold is None else threshold
        return Rule(self.config.single_path, threshold, top_k=top_k, leaves_only=leaves_only)

    def predict(
        self,
        texts: Iterable[str],
        *,
        top_k: int | None = None,
        leaves_only: bool = False,
        threshold: float | None = None,
        batch_size: int | None = None,
        explain: bool = False,
    ) -> list[list[Answer]]:
        """Each text's answers, best first, as `{"id", "label", "path", "score"}`. An empty list means no label.

        Args:
            top_k: List this many of the likeliest labels instead of deciding.
            leaves_only: Never answer with an inner node.
            threshold: On multi-path data, the least score of an answer, in place of the tuned one.
            batch_size: Texts per forward pass. By default as many as suit their length and the device.
            explain: Add an `explanation`: for each node on the path, the words that speak for it, with offsets.
        """
        rule = self.rule(top_k, leaves_only, threshold)
        texts = texts if isinstance(texts, str) else list(texts)
        if not (tokens := self.tokenize(texts)):
            return []
        choice = rule.choose(self.score_tokens(tokens, batch_size), self.taxonomy)
        answers = choice.answers(self.taxonomy)
        if explain:
            add_explanations(self, texts, answers, choice.routes())
        return answers

    def score_tokens(self, tokens: Sequence[Sequence[int]], batch_size: int | None = None) -> Paths:
        """The likeliest paths of tokenised texts, in their order."""
        scored = []
        with self.inference():
            for rows in sorted_batches(np.array([len(ids) for ids in tokens]), self.device, batch_size):
                inputs = self.collate([{"input_ids": tokens[row]} for row in rows])
                scored.append((rows, self.score_paths(**{name: x.to(self.device) for name, x in inputs.items()})))
        return join_batches(len(tokens), scored)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients and no dropout inside; the mode is as before afterwards."""
        was_training = self.training
        if was_training:
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            if was_training:
                self.train()

    def tokenize(self, texts: Iterable[str], max_tokens: int | None = None) -> list[list[int]]:
        """Token ids, at least one per text and at most `max_tokens`, which is the config's by default."""
        if self.tokenizer is None:
            raise HidecError("The model has no tokenizer. Set model.tokenizer to its encoder's.")
        if isinstance(texts, str):
            raise HidecError("Expected a list of texts, but got one text. Put it in a list.")
        texts = list(texts)
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise HidecError(f"Expected texts, but item {number} is {text!r:.60}.")
        if not texts:
            return []
        encoded = self.tokenizer(
            [*map(valid_unicode, texts)], truncation=True, max_length=max_tokens or self.config.max_tokens
        )
        return [ids or [self._pad_id] for ids in encoded["input_ids"]]

    def prepare(self, texts: Iterable[str], labels: Iterable[Iterable[Label]]) -> dict[str, list[list[int]]]:
        """Training features for `Dataset.map(batched=True)`. Each text has a list of ids, names or paths."""
        rows = [[row] if isinstance(row, str) else row or [] for row in labels]
        nodes = NodeSets.from_lists([[self._lookup.find(label) for label in row if len(label)] for row in rows])
        return {"input_ids": self.tokenize(texts), "labels": nodes.deepest(self.taxonomy).to_lists()}

    def collate(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Pad rows of `prepare`'s features into the arguments of `forward`. This is `Trainer`'s `data_collator`."""
        tokens = pad([row["input_ids"] for row in features], PADDING)
        mask = tokens != PADDING
        batch = {"input_ids": tokens.where(mask, self._pad_id), "attention_mask": mask.long()}
        if "labels" in features[0]:
            batch["labels"] = pad([row["labels"] for row in features], PADDING)
        return batch

    def node_sets(self, labels: Tensor) -> NodeSets:
        """`forward`'s `labels`, checked."""
        nodes = labels.cpu().numpy().reshape(len(labels), -1)
        if labels.is_floating_point() or ((nodes != PADDING) & ((nodes < 0) | (nodes >= len(self.taxonomy)))).any():
            raise HidecError(
                f"labels must hold node numbers from 0 to {len(self.taxonomy) - 1}, padded with {PADDING}. "
                "model.prepare() and model.collate() build them."
            )
        return NodeSets.from_padded(nodes)

    def answer_fields(self, paths: Paths) -> dict[str, Tensor]:
        """The output's `nodes` and `scores`."""
        choice = self.rule().choose(paths, self.taxonomy)
        nodes = pad_rows(paths.size, choice.rows, choice.nodes, PADDING)
        scores = pad_rows(paths.size, choice.rows, choice.scores.astype(np.float32), 0)
        return {"nodes": torch.from_numpy(nodes).to(self.device), "scores": torch.from_numpy(scores).to(self.device)}

    @property
    def _pad_id(self) -> int:
        return getattr(self.tokenizer, "pad_token_id", None) or 0

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.taxonomy)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Self:
        """Load the weights with the taxonomy and, if one was saved, the tokenizer."""
        source = os.fspath(pretrained_model_name_or_path)
        hub = {name: kwargs[name] for name in HUB_OPTIONS if kwargs.get(name) is not None}
        config = kwargs.pop("config", None)
        if config is None or isinstance(config, str | os.PathLike):
            overrides = {
                name: kwargs.pop(name) for name in list(kwargs) if name in cls.config_class.__dataclass_fields__
            }
            if "dtype" in overrides:
                kwargs["dtype"] = overrides.pop("dtype")
            config = cls.config_class.from_pretrained(config or source, **hub, **overrides)
        config.load_taxonomy(source, **hub)
        loaded = super().from_pretrained(source, *args, config=config, **kwargs)
        if cached_file(source, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False, **hub):
            model = loaded[0] if isinstance(loaded, tuple) else loaded
            model.tokenizer = AutoTokenizer.from_pretrained(source, config=config, trust_remote_code=False, **hub)
        return loaded

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """Save a checkpoint that is whole: weights, config, taxonomy, tokenizer and code."""
        if is_main_process and self.tokenizer is not None:
            self.tokenizer.save_pretrained(save_directory)
        pushing = {name: kwargs.pop(name) for name in PUSH_OPTIONS if name in kwargs}
        super().save_pretrained(os.fspath(save_directory), is_main_process, *args, **kwargs)
        if pushing.pop("push_to_hub", False) and is_main_process:  # The stock upload would miss the tokenizer.
            self.push_to_hub(pushing.pop("repo_id", os.path.basename(os.path.abspath(save_directory))), **pushing)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish the weights, the tokenizer, the code and a card. Without the package, the card is the stock one."""
        try:  # By name, because a checkpoint holds this file but not the whole package.
            pushing = importlib.import_module("modeling_hidec.publishing.pushing")
        except ModuleNotFoundError:
            return super().push_to_hub(repo_id, **options)
        return pushing.push_model(self, repo_id, **options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing to do: the config's `save_pretrained` writes the code."""
