"""Reads the papers' corpora, in the forms in which they are usually prepared. docs/papers.md lists the files."""

import html
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from constrained_generation import HidecError, Taxonomy

Rows = list[dict[str, Any]]
Corpus = tuple[Taxonomy, list[Rows]]
"""With the training, validation and test rows."""


def read_hiagm(name: str, folder: Path) -> Corpus:
    """JSON lines with a text or its tokens, and a list of all its labels."""

    def row(place: str, line: str) -> dict[str, Any]:
        fields = _parse(place, line, ("token", "doc_token"), ("label", "doc_label"))
        return {"text": fields[0] if isinstance(fields[0], str) else " ".join(fields[0]), "labels": fields[1]}

    files = [
        _find(folder, f"{name}_{split}.json*", *[f"{name}_dev.json*"] * (split == "val"))
        for split in ("train", "val", "test")
    ]
    lines = [enumerate(file.read_text("utf-8-sig").split("\n"), 1) for file in files]
    splits = [
        [row(f"{file}, line {n}", line) for n, line in own if line.strip()]
        for file, own in zip(files, lines, strict=True)
    ]
    return Taxonomy.from_file(_find(folder, f"{name}.taxonomy")), splits


def read_eurlex57k(folder: Path) -> Corpus:
    """A JSON file per act, and EuroVoc's concepts with their parents. Those in use are kept, with their ancestors."""

    def row(file: Path) -> dict[str, Any]:
        header, recitals, body, concepts = _parse(str(file), file.read_text("utf-8-sig"), *[(key,) for key in fields])
        return {"text": "\n".join([header, recitals, *body]), "labels": concepts}

    fields = ("header", "recitals", "main_body", "concepts")
    splits = [[*map(row, sorted(_find(folder, split).glob("*.json")))] for split in ("train", "dev", "test")]
    concepts = json.loads(_find(folder, "EURLEX57K.json", "eurovoc_en.json").read_text("utf-8-sig"))
    used = sorted({label for rows in splits for own in rows for label in own["labels"]})
    parents: dict[str, list[str]] = {}
    for concept in used:  # The list grows on the way.
        if concept not in concepts:
            raise HidecError(f"The concept {concept!r} is missing from the file of concepts.")
        if concept not in parents:
            parents[concept] = concepts[concept].get("parents") or []
            used += parents[concept]
    edges = [(parent, concept) for concept, above in parents.items() for parent in [None, *above]]
    return Taxonomy.from_edges(edges, {concept: concepts[concept]["label"] for concept in parents}), splits


def read_bgc(folder: Path) -> Corpus:
    """The files look like XML, but have no root and leave `&` as it is, so a parser would refuse them."""

    def row(book: str) -> dict[str, Any]:
        text = "\n".join(own for _, own in re.findall(r"<(title|body)>(.*?)</\1>", book, re.DOTALL))
        return {
            "text": html.unescape(text),
            "labels": [html.unescape(x) for x in re.findall(r"<d\d>(.*?)</d\d>", book)],
        }

    files = (_find(folder, f"BlurbGenreCollection_EN_{split}.txt") for split in ("train", "dev", "test"))
    splits = [[*map(row, re.split(r"<book\b", file.read_text("utf-8-sig"))[1:])] for file in files]
    return Taxonomy.from_file(_find(folder, "hierarchy.txt")), splits


def _find(folder: Path, *patterns: str) -> Path:
    if found := [file for pattern in patterns for file in sorted(folder.glob(pattern))]:
        return found[0]
    raise HidecError(f"{folder} has no {' or '.join(patterns)}.")


def _parse(place: str, text: str, *fields: tuple[str, ...]) -> list[Any]:
    """Each field has one of several names."""
    try:
        value = json.loads(text)
        return [value[next((name for name in names if name in value), names[0])] for names in fields]
    except (ValueError, KeyError, TypeError) as error:
        raise HidecError(
            f"{place}: expected JSON with {', '.join(names[0] for names in fields)}: {error!r}."
        ) from error


READERS: dict[str, Callable[[Path], Corpus]] = {
    **{name: partial(read_hiagm, name) for name in ("rcv1", "nyt", "wos")},
    "eurlex57k": read_eurlex57k,
    "bgc": read_bgc,
}
