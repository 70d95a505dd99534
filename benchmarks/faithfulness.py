"""Do the explained words matter? `python benchmarks/faithfulness.py CHECKPOINT TEXTS [ROWS]`

For the first and the last node of each row's best answer, this deletes the highlighted words, at
most half of the text, and scores the node again. As a control, it deletes as many random words from
the part that the model reads. A node that then leaves the beam counts as scoring 0.
"""

import re
import sys
from itertools import islice

import numpy as np

from modeling_hidec import load
from modeling_hidec.core.decisions import Step
from modeling_hidec.data.examples import read_texts
from modeling_hidec.data.options import TextOptions
from modeling_hidec.models.classifier import HierarchicalClassifier

DEFAULT_ROWS = 100


def without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


def truncate(model: HierarchicalClassifier, texts: list[str]) -> list[str]:
    """The part of each text that the encoder reads."""
    encoded = model.tokenizer(
        texts,
        truncation=True,
        max_length=model.config.max_tokens,
        return_offsets_mapping=True,
    )
    ends = [max(end for _, end in offsets) for offsets in encoded["offset_mapping"]]
    return [text[:end] for text, end in zip(texts, ends, strict=True)]


def node_scores(model: HierarchicalClassifier, texts: list[str], nodes: list[int]) -> np.ndarray:
    """`[texts]`: each text's score for its own node."""
    paths = model.score_tokens(model.tokenize(texts))
    is_own_node = paths.nodes == np.array(nodes)[paths.rows]
    scores = np.zeros(len(texts))
    np.maximum.at(scores, paths.rows[is_own_node], paths.scores[is_own_node])
    return scores


def compare(
    model: HierarchicalClassifier,
    texts: list[str],
    explanations: list[Step],
    random: np.random.Generator,
) -> str:
    """`explanations` holds, for each text, one node's `id` and its highlighted `words`."""
    without_highlighted = []
    without_random = []
    for text, explanation in zip(texts, explanations, strict=True):
        words = [match.span() for match in re.finditer(r"\w+", text)]
        highlighted = [(word["start"], word["end"]) for word in explanation["words"]]
        highlighted = highlighted[: len(words) // 2]
        picks = random.permutation(len(words))[: len(highlighted)]
        without_highlighted.append(without(text, highlighted))
        without_random.append(without(text, [words[pick] for pick in picks]))

    nodes = [model.taxonomy.index(explanation["id"]) for explanation in explanations]
    before = node_scores(model, texts, nodes)
    after = node_scores(model, without_highlighted, nodes)
    control = node_scores(model, without_random, nodes)
    standard_error = (control - after).std() / len(texts) ** 0.5
    return (
        f"mean score {before.mean():.3f}; without the highlighted words {after.mean():.3f}; "
        f"without random ones {control.mean():.3f} "
        f"(difference ± {standard_error:.3f} standard error, {len(texts)} rows)"
    )


def main() -> None:
    checkpoint, table, *optional = sys.argv[1:]
    row_count = int(optional[0]) if optional else DEFAULT_ROWS
    model = load(checkpoint)
    texts = list(islice(read_texts(table, TextOptions()), row_count))
    texts = truncate(model, texts)
    answers = model.predict(texts, top_k=1, explain=True)
    random = np.random.default_rng(0)
    for title, position in (("first node", 0), ("last node", -1)):
        explanations = [answer["explanation"][position] for [answer] in answers]
        print(f"{title}: {compare(model, texts, explanations, random)}")


if __name__ == "__main__":
    main()
