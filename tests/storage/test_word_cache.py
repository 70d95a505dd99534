"""Tokenising word by word against tokenising whole texts."""

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from modeling_hidec.storage import tokenizing
from modeling_hidec.storage.tokenizing import WordCache, splits_at_spaces

TOKENS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "e", "ab", "##a", "##b", "##e", ",", "-", "中"]
PIECES = [*"aAbBéx,-中   \t\n\0", "\N{NO-BREAK SPACE}", "\N{COMBINING ACUTE ACCENT}", "[SEP]"]
MOST = 12


@pytest.fixture
def tokenizer():
    tokenizer = Tokenizer(models.WordPiece({token: number for number, token in enumerate(TOKENS)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.add_special_tokens(TOKENS[:3])
    tokenizer.enable_truncation(MOST)
    return tokenizer


def test_it_gives_the_tokenizers_ids_also_after_it_was_emptied(tokenizer, monkeypatch):
    monkeypatch.setattr(tokenizing, "MOST_CHARACTERS", 500)
    random = np.random.default_rng(0)
    cache = WordCache(tokenizer, MOST, closing_tokens=1)
    sizes = []
    for _ in range(30):
        texts = ["".join(random.choice(PIECES, random.integers(0, 30))) for _ in range(10)]
        assert cache.encode(texts) == [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        sizes.append(sum(map(len, cache._known)))
    assert max(sizes) < 1000


def test_a_tokenizer_that_looks_past_spaces_is_not_cached(tokenizer):
    assert splits_at_spaces(tokenizer)
    tokenizer.add_tokens(["a b"])
    assert not splits_at_spaces(tokenizer)
