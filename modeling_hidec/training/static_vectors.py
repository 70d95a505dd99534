"""Token vectors for the `instant` recipe: those of a static model, or ones made from a transformer and cached."""

import hashlib

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast
from transformers.utils import cached_file

from constrained_generation.errors import HidecError
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.encoders.sentence_modules import static_folder
from modeling_hidec.models.encoders.static import StaticModel
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import replacing
from modeling_hidec.training.lexicon_fit import idf_of

CACHE_VERSION = 1
TOKENS_AT_ONCE = 1024
MOST_TEXTS = 20_000
"""Document frequencies are counted on a sample of this many texts, and of as many names."""
WIDTH = 192
FADING = 0.8
"""A transformer learns that a text's beginning matters most. A sum of its token vectors has to be told."""
WHITENING = 0.25
"""Each direction is divided by this power of its mean square. At 0.5 all would count alike."""
WHITENING_FLOOR = 0.1
"""This share of the average mean square is first added to each, so that faint directions are not blown up."""
PRIOR_ROWS = 100
"""The vocabulary's own spread counts as this many texts, so that little data leaves room for new words."""


def published_vectors(source: str) -> tuple[StaticModel, PreTrainedTokenizerBase] | None:
    """Those of a model2vec or sentence-transformers static model. None for any other encoder."""
    folder = static_folder(source)
    if folder is None:
        return None
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=cached_file(source, "tokenizer.json", subfolder=folder))
    tensors = load_file(cached_file(source, "model.safetensors", subfolder=folder))
    vectors = tensors["embeddings" if "embeddings" in tensors else "embedding.weight"].float()
    if "mapping" in tensors:  # model2vec lets tokens share a vector, and then weighs each token.
        vectors = vectors[tensors["mapping"].long()]
    if "weights" in tensors:
        vectors = vectors * tensors["weights"].float()[:, None]
    special = [token for token, own in tokenizer.added_tokens_decoder.items() if own.special]
    vectors[special + tokenizer("")["input_ids"]] = 0  # These models are trained without them.
    return StaticModel.from_vectors(vectors), tokenizer


def distilled_vectors(model: EncoderClassifier, texts: list[str], progress: Progress) -> StaticModel:
    """A token's direction is the encoder's for that token alone, centred, and its length is its IDF.

    The vectors then keep only the directions in which the texts and the names differ most.
    """
    cache = cached_assets_path("hidec", "token-vectors") / f"{CACHE_VERSION}-{_digest(model)}.safetensors"
    if not cache.exists():
        content = save({"vectors": _token_embeddings(model, progress).half()})
        with replacing(cache) as draft:
            draft.write_bytes(content)
    try:
        vectors = load_file(cache)["vectors"].float()
    except SafetensorError as error:
        raise HidecError(f"The cached token vectors in {cache} are damaged. Delete that file.") from error
    directions = torch.nn.functional.normalize(vectors - vectors.mean(0), dim=1)

    names = model.taxonomy.names
    samples = [model.tokenize(own[:: 1 + len(own) // MOST_TEXTS]) for own in (texts, names)]
    vectors = directions * torch.from_numpy(idf_of(model, *samples) / UNIT).float()[:, None]
    sums = torch.stack([vectors[np.array(ids[: model.config.max_tokens])].sum(0) for own in samples for ids in own])
    return StaticModel.from_vectors(vectors @ _main_directions(torch.nn.functional.normalize(sums), directions))


def _main_directions(embeddings: Tensor, directions: Tensor) -> Tensor:
    """`[hidden, width]`, from the `[texts, hidden]` embeddings and the `[tokens, hidden]` directions of length 1."""
    moments = embeddings.T @ embeddings + PRIOR_ROWS * directions.T @ directions / len(directions)
    squares, axes = torch.linalg.eigh(moments)
    squares = squares[-WIDTH:]
    return axes[:, -WIDTH:] * (squares / squares.mean() + WHITENING_FLOOR) ** -WHITENING


def _token_embeddings(model: HierarchicalClassifier, progress: Progress) -> Tensor:
    """`[tokens, hidden]`, each between the special tokens of a text."""
    empty = model.call_tokenizer("", model.config.max_tokens)["input_ids"]
    opening = len(empty) - model.closing_tokens
    parts = []
    for tokens in progress.in_parts("Making token vectors, once", range(len(model.tokenizer)), TOKENS_AT_ONCE, "token"):
        parts.append(model.embed_tokens([[*empty[:opening], token, *empty[opening:]] for token in tokens]).cpu())
    return torch.cat(parts)


def _digest(model: EncoderClassifier) -> str:
    """Of all that the vectors depend on, so that a folder whose weights have changed gets new ones."""
    digest = hashlib.sha256(repr([model.config.encoder_settings, len(model.tokenizer)]).encode())
    for part in (model.encoder, model.pooling):
        for weight in part.state_dict().values():
            digest.update(weight.cpu().float().contiguous().numpy())
    return digest.hexdigest()[:32]
