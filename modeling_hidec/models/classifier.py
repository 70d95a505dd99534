"""The interface that every model type shares: texts in, answers out, and whole checkpoints."""

import importlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from constrained_generation.arrays import Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.node_sets import PADDING, NodeSets, pad_rows
from modeling_hidec.evidence.lexicon import Bag, Lexicon
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.batching import encode_beginnings, shortened, valid_unicode
from modeling_hidec.inference.decisions import Answer, Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.models.configuration import HierarchicalConfig
from modeling_hidec.models.explanations import add_explanations
from modeling_hidec.models.lexicon_buffers import LexicalChannel
from modeling_hidec.models.storage.saved_checkpoint import SavedCheckpoint, add_digests, usual_modes
from modeling_hidec.models.tensors import CalibrationFeatures, EncodedBatch, pad

PUSH_OPTIONS = ("push_to_hub", "repo_id", "token", "private", "commit_message", "create_pr")
_TOKENIZING = threading.Lock()
"""A tokenizer keeps its limit as state, and fails if a thread changes it during another's call."""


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


class HierarchicalClassifier(Predictor, PreTrainedModel):
    """A model that carries its taxonomy and its tokenizer. A model type adds `forward`, `encode` and the four below."""

    config: HierarchicalConfig
    label_tables: ClassVar[tuple[str, ...]] = ()
    """The embedding modules with a row per label, of which a step uses only a few."""
    accepts_loss_kwargs = False
    tokenizer: PreTrainedTokenizerBase = None

    def score_paths(self, rule: Rule | None = None, **inputs: Tensor) -> Paths:
        """The paths that the rule needs, for a batch from `collate` without its labels."""
        raise NotImplementedError

    def head_loss(self, text: EncodedBatch, labels: NodeSets) -> Tensor:
        """The loss summed over the rows."""
        raise NotImplementedError

    def summed_log_scores(self, text: EncodedBatch, nodes: Ints) -> Tensor:
        """The sum of the log-scores of one node per row of `text`, for explanations to differentiate."""
        raise NotImplementedError

    def choices(self, text: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        """What the model is asked on the way to the labels, for calibration to weigh."""
        raise NotImplementedError

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_trained(self) -> bool:
        """False if it was made from the labels' names alone, whether or not it has been calibrated since."""
        return True

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        add_explanations(self, texts, answers, routes)

    def score_batch(self, tokens: Sequence[Tokens], rule: Rule) -> Paths:
        inputs, device = self.collate([{"input_ids": ids} for ids in tokens]), self.device
        with self.inference():
            return self.score_paths(rule, **{name: value.to(device) for name, value in inputs.items()})

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients and no dropout inside; the mode is as before afterwards."""
        in_training = [module for module in self.modules() if module.training] if self.training else []
        if in_training:
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module in in_training:
                module.training = True

    def call_tokenizer(self, texts: str | list[str], most: int, **options: bool) -> Any:
        if self.tokenizer is None:
            raise HidecError("The model has no tokenizer. Set model.tokenizer to its encoder's.")
        unwanted = {"return_attention_mask": False, "return_token_type_ids": False}
        with _TOKENIZING:
            return self.tokenizer(texts, truncation=True, max_length=most, **unwanted, **options)

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        rows = self.encode_beginnings(lambda parts: self.call_tokenizer(parts, most)["input_ids"], texts, most)
        return [ids or [self.pad_id] for ids in rows]

    def encode_beginnings(self, encode: Callable[[list[str]], Sequence[Any]], texts: list[str], most: int) -> list[Any]:
        if getattr(self.tokenizer, "truncation_side", None) == "left":  # Such a tokenizer reads a text's end.
            return list(encode([*map(valid_unicode, texts)]))
        return encode_beginnings(encode, texts, most)

    @property
    def pad_id(self) -> int:
        return getattr(self.tokenizer, "pad_token_id", None) or 0

    @property
    def closing_tokens(self) -> int:
        """How many special tokens the tokenizer puts behind a text."""
        marks = self.call_tokenizer("a", self.config.read_tokens, return_special_tokens_mask=True)
        return [*marks["special_tokens_mask"][::-1], 0].index(0)

    @property
    def lexicon(self) -> Lexicon | None:
        channel = getattr(self, "lexical", None)
        return None if channel is None else channel.arrays()

    def set_lexicon(self, lexicon: Lexicon | None, rows: int = 0) -> None:
        """Give the lexical channel these weights, which were fitted to this many rows."""
        self.lexical = None if lexicon is None else LexicalChannel.of(lexicon).to(self.device)
        self.config.lexical_size = None if lexicon is None else [len(lexicon.rarities), len(lexicon.keys), rows]

    def bag_of(self, input_ids: Tensor, attention_mask: Tensor, lexical_ids: Tensor | None = None) -> Bag | None:
        if (lexicon := self.lexicon) is None:
            return None
        rows = (input_ids.where(attention_mask.bool(), PADDING) if lexical_ids is None else lexical_ids).cpu().numpy()
        return Bag.of([ids[ids != PADDING] for ids in rows], lexicon.rarities, self.config.lexical_fading)

    def words(self, text: EncodedBatch) -> LexicalScorer:
        return LexicalScorer(self.taxonomy, self.config, self.lexicon, text.bag)

    def word_logits(self, text: EncodedBatch, rows: Ints, nodes: Ints) -> Tensor:
        """`LexicalScorer.logits`, with a gradient towards the text's `bag_values`."""
        words, tensor = self.words(text), partial(torch.as_tensor, device=text.states.device)
        logits = tensor(words.logits(rows, nodes).astype(np.float32))
        if text.bag is not None and text.bag_values is not None:
            places, items, weights = words.terms(rows, nodes)
            change = (text.bag_values - text.bag_values.detach())[tensor(items)]
            logits = logits.index_add(0, tensor(places), tensor(weights.astype(np.float32)) * change)
        return logits

    def expire_calibration(self) -> None:
        if self.config.calibration is not None:
            self.config.calibration = {**self.config.calibration, "status": "stale"}

    def prepare(self, texts: Iterable[str], labels: Iterable[Iterable[Label]]) -> dict[str, list[list[int]]]:
        """Training features for `Dataset.map(batched=True)`. Each text has a list of ids, names or paths."""
        rows = [[row] if isinstance(row, str) else row or [] for row in labels]
        nodes = NodeSets.from_lists([[self.lookup.find(label) for label in row if len(label)] for row in rows])
        return {"input_ids": self.tokenize(texts), "labels": nodes.deepest(self.taxonomy).to_lists()}

    def collate(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Pad rows of `prepare`'s features into the arguments of `forward`. This is `Trainer`'s `data_collator`."""
        rows, most, batch = [row["input_ids"] for row in features], self.config.max_tokens, {}
        if self.config.read_tokens > most and max(map(len, rows)) > most:
            batch["lexical_ids"], closing = pad(rows, PADDING), self.closing_tokens
            rows = [shortened(ids, most, closing) for ids in rows]
        tokens = pad(rows, PADDING)
        mask = tokens != PADDING
        batch |= {"input_ids": tokens.where(mask, self.pad_id), "attention_mask": mask.long()}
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

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Self:
        """Load the weights with the taxonomy and, if one was saved, the tokenizer. They must belong together."""
        source = os.fspath(pretrained_model_name_or_path)
        saved = SavedCheckpoint(source, kwargs)
        hub = saved.hub_options
        config = kwargs.pop("config", None)
        if config is None or isinstance(config, str | os.PathLike):
            overrides = {
                name: kwargs.pop(name) for name in list(kwargs) if name in cls.config_class.__dataclass_fields__
            }
            if "dtype" in overrides:
                kwargs["dtype"] = overrides.pop("dtype")
            config = cls.config_class.from_pretrained(config or source, **hub, **overrides)
        if not config.has_taxonomy:
            saved.digests.check_taxonomy(config.load_taxonomy(source, **hub))
        saved.check_weights()
        wants_report = kwargs.pop("output_loading_info", False)
        model, report = super().from_pretrained(source, *args, config=config, output_loading_info=True, **kwargs | hub)
        saved.check_loading(config, report)
        model.tokenizer = saved.load_tokenizer(config)
        model.folder = saved.folder
        return (model, report) if wants_report else model  # type: ignore[return-value]

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """Save a checkpoint that is whole: weights, config, taxonomy, tokenizer and code."""
        folder = Path(save_directory)
        pushing = {name: kwargs.pop(name) for name in PUSH_OPTIONS if name in kwargs}
        if not is_main_process:
            super().save_pretrained(os.fspath(folder), is_main_process, *args, **kwargs)
            return
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)
        with usual_modes(folder):
            super().save_pretrained(os.fspath(folder), is_main_process, *args, **kwargs)
        add_digests(folder, self.taxonomy, self.tokenizer)
        if pushing.pop("push_to_hub", False):  # The stock upload would miss the tokenizer.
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
