"""Tokenised rows, and the batches that the loop makes of them."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from constrained_generation.arrays import Bools, Ints, offsets_of
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.copies import is_first_copy
from modeling_hidec.training.inputs import Labelled

CHUNK = 2048
GROUPED_STEPS = 50
"""Rows are sorted by length within runs of this many steps: enough to save padding, too few to fix the order."""
LEAD_SHARE = 0.25
"""Of an excerpt, this much is the text's beginning."""


def names_per_epoch(names: int, texts: int) -> int:
    return min(names, texts // 2)


class Corpus:
    """Token ids in one flat array, with each row's labels and, under a frozen encoder, its cached states."""

    def __init__(self, model: HierarchicalClassifier, data: Labelled, max_tokens: int | None = None) -> None:
        self.model, self.labels = model, data.labels
        self.cache: Path | None = None
        limit = max_tokens or model.config.max_tokens
        chunks, lengths = [np.empty(0, np.int32)], []
        for start in range(0, len(data.texts), CHUNK):
            rows = model.tokenize(data.texts[start : start + CHUNK], max_tokens)
            chunks.append(np.concatenate(rows, dtype=np.int32))
            lengths += [len(ids) for ids in rows]
        self.tokens = np.concatenate(chunks)
        self.lengths = np.minimum(lengths, limit).astype(np.int64)
        """Of what the encoder reads. The lexical channel may read more."""
        self.offsets = offsets_of(self.lengths)
        self._starts, self._ends = (ends := offsets_of(np.array(lengths, np.int64)))[:-1], ends[1:]

    def __len__(self) -> int:
        return len(self.lengths)

    def row(self, number: int) -> np.ndarray:
        return self.tokens[self._starts[number] : self._ends[number]]

    def distinct_rows(self, groups: Ints) -> list[np.ndarray]:
        """The tokens of one row from each group of copies."""
        return [self.row(number) for number in is_first_copy(groups).nonzero()[0].tolist()]

    def where(self, keep: Bools) -> "Corpus":
        """Some of the rows, with the same tokens and cache behind them."""
        part = copy.copy(self)
        part.labels, part.lengths = list(compress(self.labels, keep)), self.lengths[keep]
        part.offsets, part._starts, part._ends = self.offsets[:-1][keep], self._starts[keep], self._ends[keep]
        return part

    def excerpt(self, number: int, reach: int, seed: Sequence[int]) -> np.ndarray:
        """The row's beginning, and then a random stretch of its first `reach` tokens, likelier an early one."""
        tokens, most = self.row(number), self.model.config.max_tokens
        lead, spare = math.ceil(most * LEAD_SHARE), max(0, min(len(tokens), reach) - most)
        skipped = int((spare + 1) * np.random.default_rng([*seed, number]).random() ** 2)
        return np.concatenate([tokens[:lead], tokens[lead + skipped :]])

    def batch(
        self, rows: Ints, with_labels: bool = True, read: Callable[[int], np.ndarray] | None = None
    ) -> dict[str, Tensor]:
        """The arguments of the model's `forward`, on its device. `read` gives a row's tokens, in place of `row`."""
        features = [
            {"input_ids": (read or self.row)(row)} | ({"labels": self.labels[row]} if with_labels else {})
            for row in rows
        ]
        batch = self.model.collate(features)
        if self.cache is not None:
            batch["encoder_states"] = self._read_states(self.cache, rows)
        return {name: value.to(self.model.device) for name, value in batch.items()}

    def share(self, accelerator: Accelerator | None) -> Iterator[tuple[Ints, dict[str, Tensor]]]:
        """This process's inference batches, with their row numbers. Every row goes to exactly one process."""
        batches = sorted_batches(self.lengths, self.model.on_cpu, most_rows=self.model.most_rows(self.model.rule()))
        for rows in batches[accelerator.process_index :: accelerator.num_processes] if accelerator else batches:
            yield rows, self.batch(rows, with_labels=False)

    def steps(self, step_rows: int, seed: int, epoch: int, names: int = 0) -> list[Ints]:
        """An epoch's rows, one array per optimizer step. They depend on nothing but the arguments.

        The last `names` rows are labels' names, of which an epoch has a sample.
        """
        random = np.random.default_rng([seed, epoch])
        order, steps, texts = random.permutation(len(self)), [], len(self) - names
        left_out = texts + random.permutation(names)[names_per_epoch(names, texts) :]
        order = order[~np.isin(order, left_out)]
        for start in range(0, len(order), step_rows * GROUPED_STEPS):
            group = order[start : start + step_rows * GROUPED_STEPS]
            group = group[np.argsort(self.lengths[group], kind="stable")]
            steps += np.split(group, range(step_rows, len(group), step_rows))
        return [steps[index] for index in random.permutation(len(steps))]

    def count_cut(self, texts: list[str]) -> int:
        """How many of its texts are longer than the encoder reads. Those of just that length are tokenised again."""
        limit, lengths = self.model.config.max_tokens, self._ends - self._starts
        unsure = list(compress(texts, lengths == limit))
        chunks = (
            self.model.tokenize(unsure[start : start + CHUNK], limit + 1) for start in range(0, len(unsure), CHUNK)
        )
        return int((lengths > limit).sum()) + sum(len(ids) > limit for rows in chunks for ids in rows)

    def _read_states(self, cache: Path, rows: Ints) -> Tensor:
        """Plain reads, because the pages of a memory map would count as the process's memory."""
        states = np.zeros((len(rows), self.lengths[rows].max(), self.model.config.hidden_size), np.float16)
        with cache.open("rb") as file:
            for target, row in zip(states, rows, strict=True):
                file.seek(self.offsets[row] * target[0].nbytes)
                file.readinto(target[: self.lengths[row]])
        return torch.from_numpy(states)
