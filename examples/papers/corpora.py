"""Reads the papers' corpora, as they are usually prepared. README.md lists the files."""

import html
import json
import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from constrained_generation import HidecError, Taxonomy

Row = dict[str, Any]
"""A `text` and its `labels`."""

ENCODING = "utf-8-sig"

# A JSON record's fields, each with the names that it may have.
HIAGM_FIELDS = [("token", "doc_token"), ("label", "doc_label")]
EURLEX_FIELDS = [("header",), ("recitals",), ("main_body",), ("concepts",)]


class Corpus(NamedTuple):
    taxonomy: Taxonomy
    train: list[Row]
    validation: list[Row]
    test: list[Row]


def read_hiagm(name: str, folder: Path) -> Corpus:
    """A corpus as HiAGM prepares it: JSON lines with a text or its tokens, and all its labels."""
    files = [
        _find(folder, f"{name}_train.json*"),
        _find(folder, f"{name}_val.json*", f"{name}_dev.json*"),
        _find(folder, f"{name}_test.json*"),
    ]
    splits = [_read_hiagm_file(file) for file in files]
    taxonomy = Taxonomy.from_file(_find(folder, f"{name}.taxonomy"))
    return Corpus(taxonomy, *splits)


def _read_hiagm_file(file: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(file.read_text(ENCODING).split("\n"), start=1):
        if line.strip():
            tokens, labels = _parse_record(f"{file}, line {number}", line, HIAGM_FIELDS)
            text = tokens if isinstance(tokens, str) else " ".join(tokens)
            rows.append({"text": text, "labels": labels})
    return rows


def read_eurlex57k(folder: Path) -> Corpus:
    """One JSON file per act, and one with EuroVoc's concepts and their parents."""
    splits = []
    used_concepts: set[str] = set()
    for split in ("train", "dev", "test"):
        files = sorted(_find(folder, split).glob("*.json"))
        rows = [_read_act(file) for file in files]
        for row in rows:
            used_concepts.update(row["labels"])
        splits.append(rows)
    concepts_file = _find(folder, "EURLEX57K.json", "eurovoc_en.json")
    return Corpus(_read_eurovoc(concepts_file, used_concepts), *splits)


def _read_act(file: Path) -> Row:
    record = file.read_text(ENCODING)
    header, recitals, main_body, concepts = _parse_record(str(file), record, EURLEX_FIELDS)
    return {"text": "\n".join([header, recitals, *main_body]), "labels": concepts}


def _read_eurovoc(file: Path, used_concepts: set[str]) -> Taxonomy:
    """The taxonomy of the concepts in use and their ancestors."""
    concepts = json.loads(file.read_text(ENCODING))
    names: dict[str, str] = {}
    edges: list[tuple[str | None, str]] = []
    queue = deque(sorted(used_concepts))
    while queue:
        concept = queue.popleft()
        if concept in names:
            continue
        if concept not in concepts:
            raise HidecError(f"The concept {concept!r} is missing from the file of concepts.")
        names[concept] = concepts[concept]["label"]
        parents = concepts[concept].get("parents") or []
        edges.append((None, concept))
        edges += [(parent, concept) for parent in parents]
        queue.extend(parents)
    return Taxonomy.from_edges(edges, names)


def read_bgc(folder: Path) -> Corpus:
    """The Blurb Genre Collection.

    Its files look like XML, but have no root and leave `&` unescaped, so a parser would refuse them.
    """
    splits = []
    for split in ("train", "dev", "test"):
        file = _find(folder, f"BlurbGenreCollection_EN_{split}.txt")
        books = re.split(r"<book\b", file.read_text(ENCODING))[1:]
        splits.append([_parse_book(book) for book in books])
    taxonomy = Taxonomy.from_file(_find(folder, "hierarchy.txt"), header_row=0)
    return Corpus(taxonomy, *splits)


def _parse_book(book: str) -> Row:
    elements = re.findall(r"<(title|body)>(.*?)</\1>", book, re.DOTALL)
    text = "\n".join(content for _, content in elements)
    genres = re.findall(r"<d\d>(.*?)</d\d>", book)
    return {"text": html.unescape(text), "labels": [html.unescape(genre) for genre in genres]}


def _find(folder: Path, *patterns: str) -> Path:
    """The first match of the first pattern that has one."""
    for pattern in patterns:
        if matches := sorted(folder.glob(pattern)):
            return matches[0]
    raise HidecError(f"{folder} has no {' or '.join(patterns)}.")


def _parse_record(place: str, text: str, fields: Sequence[tuple[str, ...]]) -> list[Any]:
    """The values of `fields` in a JSON object. `place` says in an error where the text is from."""
    try:
        record = json.loads(text)
        return [_field_value(record, names) for names in fields]
    except (ValueError, KeyError, TypeError) as error:
        expected = ", ".join(names[0] for names in fields)
        raise HidecError(f"{place}: expected JSON with {expected}: {error!r}.") from error


def _field_value(record: Any, names: tuple[str, ...]) -> Any:
    name = next((name for name in names if name in record), names[0])
    return record[name]


READERS: dict[str, Callable[[Path], Corpus]] = {
    "rcv1": partial(read_hiagm, "rcv1"),
    "nyt": partial(read_hiagm, "nyt"),
    "wos": partial(read_hiagm, "wos"),
    "eurlex57k": read_eurlex57k,
    "bgc": read_bgc,
}
