"""Tables that `datasets` loads: Hub data sets, saved folders and Parquet files."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.text import File
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Table
from modeling_hidec.inference.input_rows import has_splits

_FILE_NAME = re.compile(r"\.(jsonl|ndjson|json|csv|tsv|parquet|txt|xlsx?|gz)$", re.IGNORECASE)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_data_set(source: Any) -> bool:
    """Whether `source` is a folder, a Hub name or a `DatasetDict`, which may have several splits."""
    if not isinstance(source, str | os.PathLike):
        return has_splits(source)
    path = os.fspath(source)
    is_name = _HUB_NAME.fullmatch(path) and not _FILE_NAME.search(path) and not os.path.exists(path)
    return os.path.isdir(path) or bool(is_name)


def hub_name(source: Any) -> str | None:
    """`source`, if it names a data set on the Hub."""
    return source if isinstance(source, str) and is_data_set(source) and not os.path.exists(source) else None


def load_splits(source: Any, options: TextOptions) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    import datasets

    name = os.fspath(source)
    try:
        if any(Path(name, marker).exists() for marker in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(name)
            return saved if isinstance(saved, Mapping) else {"train": saved}
        return datasets.load_dataset(name, options.dataset_config)
    except (OSError, ValueError, datasets.exceptions.DatasetsError, datasets.exceptions.DatasetBuildError) as error:
        raise HidecError(f"Cannot load the data set {name}: {error.__cause__ or error}") from error


def split_table(source: Any, options: TextOptions, split: str) -> Table:
    splits, name = load_splits(source, options), None if isinstance(source, Mapping) else os.fspath(source)
    if split not in splits:
        raise HidecError(f"{name or 'The data'} has no split {split!r}. Choose one with --split: {', '.join(splits)}.")
    return object_table(splits[split], name)


class ParquetRows:
    """A Parquet file's rows, a batch at a time, with the features that `datasets` recorded in it."""

    def __init__(self, file: File) -> None:
        import pyarrow
        from pyarrow import parquet

        try:
            self._file = parquet.ParquetFile(file.seekable())
        except (pyarrow.ArrowException, OSError) as error:
            raise HidecError(f"the Parquet file is cut short or damaged ({error}). Copy it again.") from error
        self.features = None
        if b"ClassLabel" in (self._file.schema_arrow.metadata or {}).get(b"huggingface", b""):
            from datasets import Features

            self.features = Features.from_arrow_schema(self._file.schema_arrow)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        import pyarrow

        try:
            for batch in self._file.iter_batches(1024):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise HidecError(f"the Parquet file is damaged ({error}). Copy it again.") from error
