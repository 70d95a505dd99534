"""The labelled rows that are nearest to a text. They come from the user's file, since a checkpoint holds no text."""

import hashlib
from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Floats
from constrained_generation.files.readings import without_flags
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.data.columns import NAME_THE_COLUMNS
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.evidence.prototypes import nearest
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.output.results import LikeCase


def embed_all(model: Predictor, texts: Sequence[str], progress: Progress) -> Floats:
    """`[texts, width]`, each of length 1."""
    return np.concatenate([model.embed_texts(part) for part in progress.in_parts("Encoding", texts, WINDOW)])


class EmbeddedExamples:
    """Examples with their nodes, and their embeddings as `[rows, width]`."""

    def __init__(self, examples: Examples, taxonomy: Taxonomy, nodes: list[list[int]], vectors: Floats) -> None:
        self.examples = examples
        self.taxonomy = taxonomy
        self.nodes = nodes
        self.vectors = vectors

    def digest(self) -> str:
        facts = (self.examples.texts, self.examples.places, self.nodes)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def near(self, queries: Floats, count: int) -> list[list[LikeCase]]:
        """The like cases of each embedding, the nearest first."""
        positions, cosines = nearest(queries, self.vectors, count)
        return [list(map(self._case, *own)) for own in zip(positions.tolist(), cosines.tolist(), strict=True)]

    def _case(self, position: int, similarity: float) -> LikeCase:
        return like_case(self.taxonomy, self.examples, position, self.nodes[position], similarity)


def like_case(taxonomy: Taxonomy, examples: Examples, position: int, nodes: list[int], similarity: float) -> LikeCase:
    return LikeCase(
        row=examples.row_numbers[position],
        place=examples.places[position],
        text=examples.texts[position],
        labels=[taxonomy.path(node) for node in nodes],
        ids=[taxonomy.ids[node] for node in nodes],
        similarity=round(similarity, 4),
    )


def embed_examples(
    model: Predictor, source: Source, label_column: str | None, text_columns: Sequence[str], progress: Progress
) -> EmbeddedExamples:
    """The texts come from the columns that the model was trained on, or else from `text_columns`."""
    taxonomy = model.taxonomy
    reading = ReadOptions(label_column=label_column)
    with without_flags(NAME_THE_COLUMNS):
        examples = read_examples(source, reading, "train", taxonomy, model.config.text_columns or text_columns)
    _, [examples] = with_taxonomy([examples], taxonomy, progress)
    nodes = examples.resolve(taxonomy).to_lists()
    return EmbeddedExamples(examples, taxonomy, nodes, embed_all(model, examples.texts, progress))
