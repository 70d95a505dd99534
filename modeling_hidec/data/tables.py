"""Rows from files, Hub data sets and Python objects, each with its place for error messages.

Parquet files, folders and Hub data sets go through `datasets`. JSON lines and CSV do not: it would turn the code
`01` into a number and the label `NA` into nothing, and could not name a faulty line.
"""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.readers.text import open_text

from .options import ReadOptions

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""A file, a folder, a Hub data set's name, a `Dataset` or any rows."""
Rows = Iterator[tuple[str, Mapping[str, Any]]]
"""(place, row)"""

_FILE_NAME = re.compile(r"\.(jsonl|ndjson|json|csv|tsv|parquet|txt|xlsx?)(\.gz)?$", re.IGNORECASE)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def read_rows(source: Source, options: ReadOptions, split: str) -> Rows:
    """`split` is read from a data set that has several, unless the options name another."""
    if not isinstance(source, str | os.PathLike):
        return _numbered(source, "row")
    path = os.fspath(source)
    if is_data_set(path):
        return _numbered(_load_split(path, options, options.split or split), f"{path}, row")
    if not os.path.exists(path):
        raise HidecError(f"There is no file {path}. Give a file, or a Hub data set as owner/name.")
    kind = match[1].lower() if (match := _FILE_NAME.search(path)) else None
    if kind in ("jsonl", "ndjson", "json"):
        return _json_lines(path)
    if kind in ("csv", "tsv"):
        return _delimited(path, "," if kind == "csv" else "\t")
    if kind == "parquet":
        return _numbered(_with_datasets(path, lambda datasets: datasets.Dataset.from_parquet(path)), f"{path}, row")
    raise HidecError(f"Cannot tell the format of {path}. Give a .jsonl, .csv, .tsv or .parquet file.")


def is_data_set(source: Source) -> bool:
    """Whether `source` is a folder or a Hub name, which may have several splits."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = os.fspath(source)
    is_name = _HUB_NAME.fullmatch(path) and not _FILE_NAME.search(path) and not os.path.exists(path)
    return os.path.isdir(path) or bool(is_name)


def load_splits(name: str, options: ReadOptions) -> Mapping[str, Any]:
    def load(datasets: Any) -> Any:
        if any(Path(name, marker).exists() for marker in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(name)
            return saved if isinstance(saved, Mapping) else {"train": saved}
        return datasets.load_dataset(name, options.dataset_config)

    return _with_datasets(name, load)


def _load_split(name: str, options: ReadOptions, split: str) -> Any:
    splits = load_splits(name, options)
    if split not in splits:
        raise HidecError(f"{name} has no split {split!r}. Choose one with --split: {', '.join(splits)}.")
    return splits[split]


def _with_datasets(name: str, load: Any) -> Any:
    import datasets

    try:
        return load(datasets)
    except (OSError, ValueError, datasets.exceptions.DatasetsError, datasets.exceptions.DatasetBuildError) as error:
        raise HidecError(f"Cannot load the data set {name}: {error.__cause__ or error}") from error


def _numbered(rows: Iterable[Any], word: str) -> Rows:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise HidecError(f"{word} {number} should map column names to values, but is {row!r:.60}.")
        yield f"{word} {number}", row


def _json_lines(path: str) -> Rows:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line, parse_int=str, parse_float=str)
            except json.JSONDecodeError as error:
                raise HidecError(f"{path}, line {number}: this is not JSON ({error.msg}). Mend the line.") from error
            if not isinstance(row, dict):
                raise HidecError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
            yield f"{path}, line {number}", row


def _delimited(path: str, delimiter: str) -> Rows:
    with open_text(path) as file:
        reader = csv.DictReader(file, delimiter=delimiter, strict=True)
        try:
            for row in reader:
                place = f"{path}, line {reader.line_num}"
                if None in row or None in row.values():
                    raise HidecError(f"{place}: the row does not have as many cells as the header. Check its quotes.")
                yield place, row
        except csv.Error as error:
            raise HidecError(f"{path}, line {reader.line_num + 1}: {error}. Check its quotes.") from error
