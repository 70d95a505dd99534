"""Tokenised rows, their encoded states on disk, and the batches that the loop makes of them."""

import copy
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from constrained_generation.arrays import Bools, Ints, offsets_of
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.core.batching import shortened, sorted_batches
from modeling_hidec.manifest.parts import file_digest
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.moving import moved
from modeling_hidec.progress import Progress
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.split import is_first_copy

ROWS_AT_ONCE = 2048
GROUPED_STEPS = 50
"""Rows are sorted by length within runs of this many steps: enough to save padding, too few to fix the order."""
LEAD_SHARE = 0.25
"""Of an excerpt, this much is the text's beginning."""
HALF_MAX = torch.finfo(torch.float16).max
HALF_BYTES = 2


def names_per_epoch(names: int, texts: int) -> int:
    return min(names, texts // 2)


class Corpus:
    """Token ids in one flat array, with each row's labels and, under a frozen encoder, its cached states.

    Args:
        encoder_tokens: How many tokens of a row the encoder gets. By default as many as in prediction.
        read_tokens: How many are kept. By default as many as the encoder or the lexical channel reads.
    """

    def __init__(
        self,
        model: HierarchicalClassifier,
        data: Labelled,
        encoder_tokens: int | None = None,
        read_tokens: int | None = None,
    ) -> None:
        self.model = model
        self.labels = data.labels
        self.texts = data.texts
        self.weights = np.array(data.weights or [1] * len(data.texts), np.float32)
        self.cache: Path | None = None
        self.encoder_tokens = encoder_tokens or model.config.max_tokens
        self.read_tokens = read_tokens or model.config.tokens_read_beside(self.encoder_tokens)

        chunks = [np.empty(0, np.int32)]
        lengths = []
        for rows in self._tokenize(data.texts, self.read_tokens):
            chunks.append(np.concatenate(rows, dtype=np.int32))
            lengths += [len(ids) for ids in rows]
        self.tokens = np.concatenate(chunks)
        bounds = offsets_of(np.array(lengths, np.int64))
        self._starts = bounds[:-1]
        self._ends = bounds[1:]
        self.lengths = np.minimum(lengths, self.encoder_tokens).astype(np.int64)
        """Of what the encoder gets."""
        self.cache_offsets = np.zeros_like(self.lengths)
        """Where each row's states start in the cache, in tokens. `cache_states` sets them."""

    def __len__(self) -> int:
        return len(self.lengths)

    def row(self, number: int) -> np.ndarray:
        return self.tokens[self._starts[number] : self._ends[number]]

    def rows(self) -> list[np.ndarray]:
        return [self.row(number) for number in range(len(self))]

    def distinct_rows(self, groups: Ints) -> list[np.ndarray]:
        """The tokens of one row from each group of copies."""
        return [self.row(number) for number in is_first_copy(groups).nonzero()[0].tolist()]

    def labels_of(self, rows: Ints) -> NodeSets:
        return NodeSets.from_lists([self.labels[row] for row in rows])

    def gold(self) -> NodeSets:
        """All rows' labels with their ancestors."""
        return NodeSets.from_lists(self.labels).with_ancestors(self.model.taxonomy)

    def where(self, keep: Bools) -> "Corpus":
        """Some of the rows, with the same tokens and cache behind them."""
        part = copy.copy(self)
        part.labels = list(compress(self.labels, keep))
        part.texts = list(compress(self.texts, keep))
        part.weights = self.weights[keep]
        part.lengths = self.lengths[keep]
        part.cache_offsets = self.cache_offsets[keep]
        part._starts = self._starts[keep]
        part._ends = self._ends[keep]
        return part

    def for_model(self, model: HierarchicalClassifier) -> "Corpus":
        """The same rows for a model with the same tokenizer and, if they are cached, the same encoder."""
        other = copy.copy(self)
        other.model = model
        return other

    def as_predicted(self) -> "Corpus":
        """The same rows, of which the encoder gets as much as in prediction."""
        if self.encoder_tokens == self.model.config.max_tokens:
            return self
        other = copy.copy(self)
        other.cache = None
        other.encoder_tokens = self.model.config.max_tokens
        other.lengths = np.minimum(self._ends - self._starts, other.encoder_tokens)
        return other

    def first(self, count: int) -> "Corpus":
        return self if count == len(self) else self.where(np.arange(len(self)) < count)

    def excerpt(self, number: int, reach: int, seed: Sequence[int]) -> np.ndarray:
        """The row's beginning, and then a random stretch of its first `reach` tokens, likelier an early one."""
        tokens = self.row(number)
        lead = math.ceil(self.encoder_tokens * LEAD_SHARE)
        spare = max(0, min(len(tokens), reach) - self.encoder_tokens)
        skipped = int((spare + 1) * np.random.default_rng([*seed, number]).random() ** 2)
        return np.concatenate([tokens[:lead], tokens[lead + skipped :]])

    def batch(
        self, rows: Ints, with_labels: bool = True, read: Callable[[int], np.ndarray] | None = None
    ) -> dict[str, Tensor]:
        """The arguments of the model's `forward`, on its device. `read` gives a row's tokens, in place of `row`."""
        read = read or self.row
        most = self.model.config.read_tokens  # A row may hold more, for its excerpts.
        closing = self.model.closing_tokens
        features: list[dict[str, Any]] = [{"input_ids": shortened(read(row), most, closing)} for row in rows]
        if with_labels:
            for own, row in zip(features, rows, strict=True):
                own["labels"] = self.labels[row]
        batch = self.model.collate(features, self.encoder_tokens)
        if self.cache is not None:
            batch["encoder_states"] = self._read_states(self.cache, rows)
        return moved(batch, self.model.device)

    def share(self, accelerator: Accelerator | None) -> Iterator[tuple[Ints, dict[str, Tensor]]]:
        """This process's inference batches, with their row numbers. Every row goes to exactly one process."""
        model = self.model
        batches = sorted_batches(self.lengths, model.on_cpu, most_rows=model.most_rows(model.rule()))
        if accelerator:
            batches = batches[accelerator.process_index :: accelerator.num_processes]
        for rows in batches:
            yield rows, self.batch(rows, with_labels=False)

    def steps(self, step_rows: int, seed: int, epoch: int, names: int = 0) -> list[Ints]:
        """An epoch's rows, one array per optimizer step. They depend on nothing but the arguments.

        The last `names` rows are labels' names, of which an epoch has a sample. A row comes as often as its
        weight says, on average.
        """
        random = np.random.default_rng([seed, epoch])
        order = random.permutation(len(self))
        texts = len(self) - names
        if (self.weights != 1).any():
            bounds = self.weights[:texts].cumsum(dtype=np.float64)
            drawn = bounds.searchsorted((np.arange(texts) + random.random()) * bounds[-1] / texts)
            order = np.append(drawn, np.arange(texts, len(self)))[order]
        left_out = texts + random.permutation(names)[names_per_epoch(names, texts) :]
        order = order[~np.isin(order, left_out)]
        steps = []
        for start in range(0, len(order), step_rows * GROUPED_STEPS):
            group = order[start : start + step_rows * GROUPED_STEPS]
            group = group[np.argsort(self.lengths[group], kind="stable")]
            steps += np.split(group, range(step_rows, len(group), step_rows))
        return [steps[index] for index in random.permutation(len(steps))]

    def count_cut(self, texts: list[str]) -> int:
        """How many of its texts are longer than the encoder gets. Those of just that length are tokenised again."""
        limit = self.encoder_tokens
        lengths = self._ends - self._starts
        count = int(np.count_nonzero(lengths > limit))
        for rows in self._tokenize(list(compress(texts, lengths == limit)), limit + 1):
            count += sum(len(ids) > limit for ids in rows)
        return count

    def _tokenize(self, texts: list[str], most: int) -> Iterator[list[list[int]]]:
        for start in range(0, len(texts), ROWS_AT_ONCE):
            yield self.model.tokenize(texts[start : start + ROWS_AT_ONCE], most)

    def _read_states(self, cache: Path, rows: Ints) -> Tensor:
        """Plain reads, because the pages of a memory map would count as the process's memory."""
        states = np.zeros((len(rows), self.lengths[rows].max(), self.model.config.hidden_size), np.float16)
        token_bytes = states[0, 0].nbytes
        with cache.open("rb") as file:
            for target, row in zip(states, rows, strict=True):
                file.seek(self.cache_offsets[row] * token_bytes)
                file.readinto(target[: self.lengths[row]])
        return torch.from_numpy(states)


def cache_states(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress, reuse: bool = True) -> None:
    """Run the encoder once per text into `file`, in half precision, for `corpus` to read. Processes share the work.

    Args:
        reuse: Keep a file that an earlier run left whole. Only a frozen encoder is sure to give the same states.
    """
    corpus.cache_offsets = offsets_of(corpus.lengths)[:-1]
    checksum = file.with_suffix(".digest")
    is_whole = reuse and file.exists() and checksum.exists() and checksum.read_bytes() == file_digest(file).encode()
    if reuse and file.exists() and not is_whole:
        progress.say(f"{file} is damaged, so the texts are encoded again.")
    accelerator.wait_for_everyone()
    if not is_whole:
        draft = file.with_suffix(".draft")
        if accelerator.is_main_process:
            file.unlink(missing_ok=True)
            draft.write_bytes(b"")
            _check_room(corpus, file.parent)
        accelerator.wait_for_everyone()
        _encode(corpus, draft, accelerator, progress)
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            checksum.write_text(file_digest(draft), "utf-8")
            draft.replace(file)
        accelerator.wait_for_everyone()
    corpus.cache = file


def _check_room(corpus: Corpus, folder: Path) -> None:
    needed = corpus.lengths.sum() * corpus.model.config.hidden_size * HALF_BYTES
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise HidecError(
            f"The encoded texts need {needed / 2**30:.1f} GiB of disk space in {folder}, where {free / 2**30:.1f} are "
            "free. Make room and repeat the command, put --output on a larger disk, or lower --max-tokens."
        )


def _encode(corpus: Corpus, file: Path, accelerator: Accelerator, progress: Progress) -> None:
    model = corpus.model
    token_bytes = model.config.hidden_size * HALF_BYTES
    own_tokens = int(corpus.lengths.sum()) // accelerator.num_processes
    bar = progress.bar(f"Encoding {file.stem} texts", own_tokens, "token")
    with model.inference(), file.open("r+b") as output, bar:
        for rows, inputs in corpus.share(accelerator):
            states = model.encode(**inputs).states.clamp(-HALF_MAX, HALF_MAX).half().cpu().numpy()
            for row, own in zip(rows, states, strict=True):
                output.seek(corpus.cache_offsets[row] * token_bytes)
                output.write(own[: corpus.lengths[row]].tobytes())
            bar.update(int(corpus.lengths[rows].sum()))
