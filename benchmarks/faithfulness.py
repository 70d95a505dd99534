"""Do the explained words matter? `python benchmarks/faithfulness.py CHECKPOINT TEXTS [ROWS]`

For the first and the last node of each row's best answer, this deletes the highlighted words, at most half of the text,
and as many random ones from the part that the model reads. A node that then leaves the beam counts as scoring 0.
"""

import re
import sys
from itertools import islice

import numpy as np

from modeling_hidec import load
from modeling_hidec.data.examples import read_texts
from modeling_hidec.data.options import TextOptions
from modeling_hidec.models.classifier import HierarchicalClassifier


def without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


def node_scores(model: HierarchicalClassifier, texts: list[str], nodes: list[int]) -> np.ndarray:
    paths, scores = model.score_tokens(model.tokenize(texts)), np.zeros(len(texts))
    own = paths.nodes == np.array(nodes)[paths.rows]
    np.maximum.at(scores, paths.rows[own], paths.scores[own])
    return scores


def main() -> None:
    model, random = load(sys.argv[1]), np.random.default_rng(0)
    texts = list(islice(read_texts(sys.argv[2], TextOptions()), int(sys.argv[3]) if sys.argv[3:] else 100))
    ends = model.tokenizer(texts, truncation=True, max_length=model.config.max_tokens, return_offsets_mapping=True)
    texts = [text[: max(end for _, end in own)] for text, own in zip(texts, ends["offset_mapping"], strict=True)]
    answers = model.predict(texts, top_k=1, explain=True)
    for title, step in (("first node", 0), ("last node", -1)):
        nodes, ours, chance = [], [], []
        for text, [answer] in zip(texts, answers, strict=True):
            words, explained = [match.span() for match in re.finditer(r"\w+", text)], answer["explanation"][step]
            marked = [(word["start"], word["end"]) for word in explained["words"]][: len(words) // 2]
            nodes.append(model.taxonomy.index(explained["id"]))
            ours.append(without(text, marked))
            chance.append(without(text, [words[at] for at in random.permutation(len(words))[: len(marked)]]))
        before, after, control = (node_scores(model, version, nodes) for version in (texts, ours, chance))
        error = (control - after).std() / len(texts) ** 0.5
        print(
            f"{title}: mean score {before.mean():.3f}; without the highlighted words {after.mean():.3f}; "
            f"without random ones {control.mean():.3f} (difference ± {error:.3f} standard error, {len(texts)} rows)"
        )


if __name__ == "__main__":
    main()
