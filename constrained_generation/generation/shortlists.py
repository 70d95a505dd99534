"""A few candidate labels for each text, and the question that shows them to a language model."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup, fold
from constrained_generation.labels.numbering import numbered
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy

SHORTLIST_SIZE = 10
NONE_OF_THESE = "None of these"
DESCRIPTION_CHARACTERS = 200
CHOOSE_ONE = "Text: {text}\n\nWhich category does this text belong to?\n\nOptions:\n{options}\n\nCategory:"
CHOOSE_SEVERAL = (
    "Text: {text}\n\nWhich categories does this text belong to? Separate them with |.\n\n"
    "Options:\n{options}\n\nCategories:"
)
CELLS_AT_ONCE = 2**22


@runtime_checkable
class Ranker(Protocol):
    """Such as any hidec model or export."""

    def predict(self, texts: list[str], *, top_k: int, leaves_only: bool) -> Any:
        """For each text, its `top_k` likeliest labels as mappings with an `id`."""


Shortlist = Ranker | Literal["names"] | Iterable[Iterable[Label]]


class Menu(NamedTuple):
    """One text's shortlist, as a language model sees it."""

    nodes: dict[str, int | None]
    """The node that each allowed answer means. The last is `NONE_OF_THESE`, which means none."""
    options: str
    """A line for each answer."""

    @classmethod
    def of(cls, taxonomy: Taxonomy, candidates: Sequence[int]) -> "Menu":
        nodes: dict[str, int | None] = {}
        lines = []
        taken = {fold(NONE_OF_THESE)}
        for node in candidates:
            name = without_quotes(_one_line(taxonomy.names[node]))
            answers = (numbered(name, mark) for mark in range(len(taken) + 1))
            answer = next(answer for answer in answers if fold(answer) not in taken)
            taken.add(fold(answer))
            nodes[answer] = node
            lines.append(f"- {join_path([answer])}{_note(taxonomy, node)}")
        return cls(nodes | {NONE_OF_THESE: None}, "\n".join([*lines, f"- {NONE_OF_THESE}"]))

    def fill(self, prompt: str, text: str) -> str:
        """In one pass, so that a text or a label may itself hold `{text}` or `{options}`."""
        values = {"{text}": text, "{options}": self.options}
        return re.sub(r"\{text\}|\{options\}", lambda match: values[match[0]], prompt)


def without_quotes(name: str) -> str:
    """OpenAI refuses a schema that has a `"` in one of its choices."""
    return name.replace('"', "''")


def list_of_texts(texts: Iterable[str]) -> list[str]:
    if not isinstance(texts, str):
        texts = list(texts)
        if all(isinstance(text, str) for text in texts):
            return texts
    raise HidecError("Expected a list of texts.")


def menus_of(taxonomy: Taxonomy, texts: list[str], shortlist: Shortlist, size: int, leaves_only: bool) -> list[Menu]:
    """`size` and `leaves_only` say what a search is to find. Lists of labels are taken as they are."""
    if size < 1:
        raise HidecError(f"shortlist_size must be 1 or more, not {size}.")
    if isinstance(shortlist, str) and shortlist == "names":
        candidates = _nearest_names(taxonomy, texts, size, leaves_only)
    elif isinstance(shortlist, Ranker):
        ranked = shortlist.predict(texts, top_k=size, leaves_only=leaves_only)
        candidates = _find_nodes(taxonomy, [[answer["id"] for answer in answers] for answers in ranked])
    else:
        candidates = _find_nodes(taxonomy, shortlist)
    if len(candidates) != len(texts):
        raise HidecError(f"Expected a shortlist for each of the {len(texts):,} texts, but got {len(candidates):,}.")
    return [Menu.of(taxonomy, nodes) for nodes in candidates]


def _find_nodes(taxonomy: Taxonomy, shortlists: Any) -> list[list[int]]:
    lookup = Lookup(taxonomy)
    found = []
    for labels in _items(shortlists):
        labels = _items(labels)
        try:
            nodes = [lookup.find(label) for label in labels]
        except HidecError as error:
            raise HidecError(f"In a shortlist, {error}") from None
        found.append(list(dict.fromkeys(nodes)))
    return found


def _items(collection: Any) -> list[Any]:
    if isinstance(collection, str) or not isinstance(collection, Iterable):
        expected = 'a model, "names", or a list of labels for each text'
        raise HidecError(f"The shortlist must be {expected}, but holds {collection!r:.60}.")
    return list(collection)


def _note(taxonomy: Taxonomy, node: int) -> str:
    """What a name alone leaves unsaid: the nearest heading with another name, and the description."""
    *above, name = taxonomy.path(node)
    headings = [heading for heading in above if heading != name]
    note = f" (under {_one_line(headings[-1])})" if headings else ""
    if description := _one_line(taxonomy.descriptions[node]):
        note += f": {description[:DESCRIPTION_CHARACTERS]}"
    return note


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _nearest_names(taxonomy: Taxonomy, texts: list[str], count: int, leaves_only: bool) -> list[list[int]]:
    """Each text's `count` nearest nodes, by the cosine of TF-IDF vectors of short runs of their words' characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # It takes a second to import.

    nodes = taxonomy.is_leaf.nonzero()[0] if leaves_only else np.arange(len(taxonomy))
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, dtype=np.float32)
    by_feature = vectorizer.fit_transform(_words_of(taxonomy, node) for node in nodes.tolist()).T.tocsr()
    step = max(1, CELLS_AT_ONCE // len(nodes))
    nearest = []
    for start in range(0, len(texts), step):
        similarities = (vectorizer.transform(texts[start : start + step]) @ by_feature).toarray()
        best = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        nearest += nodes[best].tolist()
    return nearest


def _words_of(taxonomy: Taxonomy, node: int) -> str:
    """Its name and its parent's, its synonyms and its description."""
    return " ".join([*taxonomy.path(node)[-2:], *taxonomy.synonyms[node], taxonomy.descriptions[node]])
