"""Annif's corpora without a header: lines of a text, a tab and URIs, or a folder with a file per document.

Its CSV and JSON lines need no reader of their own: a cell of URIs, or of objects with a `uri`, holds labels anywhere.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from constrained_generation.errors import HidecError
from constrained_generation.files.markup import uris_in, without_brackets
from constrained_generation.files.text import open_text, whole_text
from modeling_hidec.data.label_cells import OneLabel
from modeling_hidec.data.rows import Layout, Record, Records, filled_cell

_LAYOUT = Layout("Annif corpus", text_columns=["text"], label_columns=["subjects"])
_SUBJECT_ENDINGS = (".tsv", ".key")


def has_signature(sample: Sequence[str]) -> bool:
    """Only URIs follow the first tab of the first line, and of most others."""
    has_uris = [bool(uris_in(line.partition("\t")[2].strip())) for line in sample if line.strip()]
    return has_uris[:1] == [True] and sum(has_uris) * 2 > len(has_uris)


def line_table(name: str, lines: Iterable[str]) -> Records:
    return Records.of(name, _line_records(name, lines), layout=_LAYOUT)


def _line_records(name: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        text, tab, subjects = line.rstrip("\r\n").partition("\t")
        subjects = subjects.strip()
        if (text.strip() and not tab) or (subjects and not uris_in(subjects)):
            raise HidecError(f"line {number}: expected a text, a tab and URIs, as on the first line. Mend the line.")
        yield f"{name}, line {number}", {"text": text, "subjects": subjects}


def is_corpus_folder(folder: str | os.PathLike[str]) -> bool:
    """Whether some `.txt` file in it has a file of subjects beside it."""
    return os.path.isdir(folder) and any(map(_subject_file, Path(folder).glob("*.txt")))


def folder_table(folder: str | os.PathLike[str], encoding: str | None) -> Records:
    """A document without a file of subjects is unlabelled."""
    records = (_document(file, encoding) for file in sorted(Path(folder).glob("*.txt")))
    layout = Layout("Annif folder", text_columns=["text"], label_columns=["subjects"], label_cell=filled_cell)
    return Records.of(os.fspath(folder), records, layout=layout)


def _subject_file(text_file: Path) -> Path | None:
    return next(filter(Path.exists, map(text_file.with_suffix, _SUBJECT_ENDINGS)), None)


def _document(text_file: Path, encoding: str | None) -> Record:
    """Each line of subjects holds a URI, a tab and its label, or the label alone."""
    subjects = []
    if subject_file := _subject_file(text_file):
        for line in _read(subject_file, encoding).splitlines():
            subject, _, _ = line.strip().partition("\t")
            subjects.append(OneLabel(without_brackets(subject)))
    return str(text_file), {"text": _read(text_file, encoding), "subjects": subjects}


def _read(file: Path, encoding: str | None) -> str:
    with open_text(file, encoding) as text:
        return whole_text(text)
