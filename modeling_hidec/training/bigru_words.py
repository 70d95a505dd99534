"""The BiGRU's word vocabulary, and its start from word vectors."""

from collections.abc import Iterable

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from constrained_generation.errors import HidecError
from constrained_generation.files.text import open_text
from modeling_hidec.core.text import readable
from modeling_hidec.models.encoders.bigru import BiGruConfig, BiGruModel
from modeling_hidec.progress import Progress

MOST_WORDS = 60_000
LEAST_COUNT = 2
PAD = "[PAD]"
UNKNOWN = "[UNK]"
START = "[START]"
STOP_WORDS = (
    "a about after all also am an and any are as at be because been before being both but by can could did do does "
    "each for from had has have he her here him his how i if in into is it its me my of on or our s she should so "
    "some such t than that the their them then there these they this those to too us very was we were what when "
    "where which while who whom why will with would you your"
)


def build_bigru(
    texts: Iterable[str], vectors: str | None, progress: Progress, follows_paper: bool = False
) -> tuple[BiGruModel, Tokenizer]:
    """A new BiGRU and its tokenizer. `vectors` names a file with a word and its numbers on each line."""
    tokenizer = _train_tokenizer(map(readable, texts), follows_paper)
    words = tokenizer.get_vocab()
    size, known = _read_vectors(vectors, words) if vectors else (BiGruConfig().embedding_size, {})
    encoder = BiGruModel(BiGruConfig(vocab_size=len(words), embedding_size=size))
    if known:
        with torch.no_grad():
            encoder.words.weight[list(known)] = torch.tensor(list(known.values()))
    progress.say(f"The vocabulary has {len(words):,} words" + (f", {len(known):,} with a vector." if vectors else "."))
    return encoder, tokenizer


def _train_tokenizer(texts: Iterable[str], follows_paper: bool) -> PreTrainedTokenizerFast:
    """Cleaned text, no stop words, and the words that two different texts have. In the paper, twice in one will do."""
    tokenizer = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    ignored = Regex(rf"\W+|\b(?:{STOP_WORDS.replace(' ', '|')})\b")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(ignored, behavior="removed")
    if not follows_paper:
        split = map(tokenizer.pre_tokenizer.pre_tokenize_str, map(tokenizer.normalizer.normalize_str, texts))
        texts = {" ".join(dict.fromkeys(word for word, _ in words)) for words in split}
    special = [PAD, UNKNOWN, START]
    trainer = trainers.WordLevelTrainer(
        vocab_size=MOST_WORDS, min_frequency=LEAST_COUNT, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(f"{START} $A", None, [(START, special.index(START))])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token=PAD, unk_token=UNKNOWN, bos_token=START)


def _read_vectors(path: str, words: dict[str, int]) -> tuple[int, dict[int, list[float]]]:
    """The vectors' size, and those of `words` by token id."""
    size = 0
    known = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            cells = line.rstrip().split(" ")
            is_header = number == 1 and len(cells) == 2 and "".join(cells).isdigit()  # As in word2vec and fastText.
            if is_header or not line.strip():
                continue
            size = size or len(cells) - 1
            word = " ".join(cells[: len(cells) - size])  # A few of GloVe's words hold spaces.
            try:
                if not size or len(cells) <= size:
                    raise ValueError("too few cells")
                if word in words:
                    known[words[word]] = [float(cell) for cell in cells[-size:]]
            except ValueError as error:
                raise HidecError(f"{path}, line {number}: expected a word and {size or 'its'} numbers.") from error
    if not known:
        raise HidecError(f"{path} has a vector for no word of the training texts. Check its language and format.")
    return size, known
