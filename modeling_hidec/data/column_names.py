"""What the names of a table's columns suggest about texts and labels."""

from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of, level_of, words_of

# Column names as `key_of` gives them. Those in lists are in the order of preference.
TITLE_KEYS = [
    *["title", "subject", "headline", "productname", "producttitle", "itemname"],
    *["titel", "betreff", "titre"],
]
TEXT_KEYS = ["text", "texts", "token", "tokens", "doctoken"]
DESCRIPTION_KEYS = [
    *["shortdescription", "description", "longdescription", "productdescription", "itemdescription"],
    *["bodyhtml", "beschreibung", "descripción"],
]
BODY_KEYS = [
    *["summary", "abstract", *DESCRIPTION_KEYS],
    *["body", "content", "message", "document", "sentence", "review", "question", "query", "texte", "texto"],
]
ANY_TEXT_KEYS = [*TITLE_KEYS, *TEXT_KEYS, *BODY_KEYS]
BODY_WORDS = {"description", "text", "body", "abstract", "narrative", "content"}
"""A longer name that ends in one of these, such as `Job description`, is the text below a title."""
LABEL_KEYS = ["labels", "label", "doclabel"]
ROW_NUMBER_KEYS = {"id", "index", "idx", "row", "no", "nr", "unnamed0", "column1"}

_LABEL_WORDS = {
    *["label", "labels", "category", "categories", "paths", "class", "classes", "topic", "topics"],
    *["target", "taxonomy", "breadcrumb", "breadcrumbs", "subjects"],
    *["kategorie", "kategorien", "catégorie", "catégories", "categoría", "categorías", "categoria"],
}
"""These suggest labels even within a longer name."""
_LIKELY_LABEL_KEYS = _LABEL_WORDS | {"code", "codes", "path", "subjecturis"}
"""`zip code` and `image path` suggest no labels."""
_KNOWN_KEYS = {*ANY_TEXT_KEYS, *LABEL_KEYS, *_LIKELY_LABEL_KEYS, "tags", "id"}


def is_column_name(cell: str) -> bool:
    return key_of(cell) in _KNOWN_KEYS or level_of(cell) is not None


def is_named_like_labels(column: str) -> bool:
    return key_of(column) in _LIKELY_LABEL_KEYS or not _LABEL_WORDS.isdisjoint(words_of(column))


def is_named_like_tags(column: str) -> bool:
    """Tags are labels only where nothing else is."""
    return "tags" in words_of(column)


def is_prediction(column: str) -> bool:
    """Whether an earlier `hidec predict` added the column."""
    return column.startswith("predicted_")


def numbered_label_columns(columns: Sequence[str]) -> list[str]:
    """Columns such as `label1` and `label2`, or `topic` and `topic 2`, in the order of their numbers."""
    for noun in ("label", "topic", "class", "tag"):
        by_number = {}
        for column in columns:
            key = key_of(column)
            number = key.removeprefix(noun)
            if key.startswith(noun) and (not number or number.isdecimal()):
                by_number[int(number or -1)] = column
        if len(by_number) > 1:
            return [by_number[number] for number in sorted(by_number)]
    return []


def refuse_repeated_names(chosen: Sequence[str], columns: Sequence[str], flag: str) -> None:
    """When a header is read, a second `text` column is renamed to such as `text (column 3)`."""
    for column in chosen:
        if any(other.startswith(f"{column} (column ") for other in columns):
            raise HidecError(
                f"two columns are called {column!r}. Rename one, or give {flag} {column!r} to take the first."
            )
