"""Keeps each text's embedding on disk, so that a model which takes no gradient step is fitted and scored in seconds.

Such a model reads only the pooled embedding. So every token is given that embedding as its state.
"""

import hashlib
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from modeling_hidec.models.encoders import classifier


def cache_embeddings(file: Path) -> None:
    """From now on, in this process. Train nothing but the closed form after this."""
    database = sqlite3.connect(file, timeout=600)
    database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB) WITHOUT ROWID")
    encoder_outputs = classifier.EncoderClassifier.encoder_outputs

    def cached_outputs(model: Any, mask: Tensor, with_layers: bool, input_ids: Tensor) -> BaseModelOutput:
        if model.config.is_static:
            return encoder_outputs(model, mask, with_layers, input_ids=input_ids)
        assert not model.config.dense_layers, "A Dense layer would be applied twice."
        fingerprint = model.get_input_embeddings().weight[100].detach().numpy().tobytes()
        rows = [ids[is_token.bool()].numpy().tobytes() for ids, is_token in zip(input_ids, mask, strict=True)]
        keys = [hashlib.blake2b(fingerprint + row, digest_size=16).digest() for row in rows]
        found = dict(database.execute(f"SELECT * FROM embeddings WHERE key IN ({','.join('?' * len(keys))})", keys))
        if new := [row for row, key in enumerate(keys) if key not in found]:
            states = encoder_outputs(model, mask[new], False, input_ids=input_ids[new]).last_hidden_state
            vectors = model.pooling(states, mask[new].bool()).float().numpy()
            added = {keys[row]: vector.tobytes() for row, vector in zip(new, vectors, strict=True)}
            with database:
                database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", added.items())
            found |= added
        pooled = torch.from_numpy(np.stack([np.frombuffer(found[key], np.float32) for key in keys]))
        return BaseModelOutput(pooled[:, None].expand(-1, mask.shape[1], -1))

    classifier.EncoderClassifier.encoder_outputs = cached_outputs  # type: ignore[method-assign, assignment]
    classifier.can_pack = lambda encoder: False
