"""Two ways to get the decoder's states for the paths that a search expands."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import pair_keys
from modeling_hidec.models.hidec.decoder import Grid
from modeling_hidec.models.hidec.search import Level
from modeling_hidec.models.hidec.subhierarchy import own_tokens, roots
from modeling_hidec.models.moving import moved
from modeling_hidec.models.records import EncodedBatch


class IncrementalDecoding:
    """A path is computed once, from its ancestors' keys and values.

    In a decoder of one layer these do not depend on the text, so the texts that follow one path share that work.
    """

    def __init__(self, model: Any, batch: EncodedBatch) -> None:
        self.model = model
        self.batch = batch
        self.memory = batch.states.new_empty(0, *model.decoder.memory_shape)
        self.places = np.empty(0, np.int64)
        """Of each expanded path in `memory`."""

    def __call__(self, level: Level, inner: Ints) -> Tensor:
        """`[inner, hidden]`: the states of the level's paths at the positions `inner`."""
        model = self.model
        nodes = level.nodes[inner]
        ancestors = self.places[level.ancestors[inner]]
        depth = ancestors.shape[1]
        is_shared = model.config.decoder_layers == 1
        if not is_shared:
            path_ids = np.arange(len(nodes))
        elif depth:
            path_ids = pair_keys(ancestors[:, -1], nodes)
        else:
            path_ids = nodes
        _, distinct, copies = np.unique(path_ids, return_index=True, return_inverse=True)
        self.places = np.append(self.places, len(self.memory) + copies)

        tokens = torch.from_numpy(own_tokens(model.taxonomy, nodes[distinct]))
        rows = Grid.of(level.rows[inner], len(self.batch.states), copies if is_shared else None)
        above = torch.from_numpy(ancestors[distinct].ravel())
        tokens, levels, rows, above = moved((tokens, torch.tensor([depth]), rows, above), self.memory.device)
        x = model.embed(tokens, levels)
        past = self.memory.index_select(0, above)
        past = past.view(len(distinct), depth, *past.shape[1:])
        states, memory = model.decoder.step(x, past, rows, self.batch)
        self.memory = torch.cat([self.memory, memory])
        return states


class PlainDecoding:
    """The same states from the whole sequence so far, as in the paper. Only this way can a node see its siblings."""

    def __init__(self, model: Any, batch: EncodedBatch) -> None:
        self.model = model
        self.batch = batch
        self.tree = roots(model.taxonomy, len(batch.states))
        self.accepted = np.empty(0, bool)
        self.level_start = 0
        """The position in the tree of the last level's first path."""

    def __call__(self, level: Level, inner: Ints) -> Tensor:
        if len(self.accepted):
            self.tree = self.tree.extend(self.level_start + level.parents, level.nodes)
        self.level_start = len(self.accepted)
        self.accepted = np.concatenate([self.accepted, level.accepted])
        layout = self.model.lay_out(self.tree, self.level_start + inner, self.accepted, len(self.batch.states))
        return self.model.decode(self.batch, moved(layout, self.batch.states.device))
