"""Tables that `datasets` loads: Hub data sets, saved folders and Parquet files."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.text import File
from modeling_hidec.core.table_cells import has_splits
from modeling_hidec.data.formats.annif import is_corpus_folder
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Records

_FILE_NAME = re.compile(r"\.(jsonl|ndjson|json|csv|tsv|parquet|txt|xlsx?|gz)$", re.IGNORECASE)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SAVED_MARKERS = ("state.json", "dataset_dict.json")
"""`save_to_disk` leaves one of these files in its folder."""
_PARQUET_BATCH_ROWS = 1024


def is_data_set(source: Any) -> bool:
    """Whether `source` is a folder, a Hub name or a `DatasetDict`, which may have several splits."""
    if not isinstance(source, str | os.PathLike):
        return has_splits(source)
    return (os.path.isdir(source) and not is_corpus_folder(source)) or bool(hub_name(os.fspath(source)))


def hub_name(source: Any) -> str | None:
    """`source`, if it is `owner/name`, does not exist here, and does not end like a data file."""
    is_name = isinstance(source, str) and _HUB_NAME.fullmatch(source) and not _FILE_NAME.search(source)
    return source if is_name and not os.path.exists(source) else None


def load_splits(source: Any, options: TextOptions) -> Mapping[str, Any]:
    """Each split's `Dataset`. A saved data set without splits is the training split."""
    if isinstance(source, Mapping):
        return source
    import datasets
    from datasets.exceptions import DatasetBuildError, DatasetsError

    name = os.fspath(source)
    try:
        if any(Path(name, marker).exists() for marker in _SAVED_MARKERS):
            saved = datasets.load_from_disk(name)
            return saved if isinstance(saved, Mapping) else {"train": saved}
        return datasets.load_dataset(name, options.dataset_config)
    except RuntimeError as error:
        if "script" not in str(error):
            raise
        raise HidecError(
            f"The data set {name} is built by a script, which `datasets` no longer runs. "
            "Give its data files, or a copy of it in Parquet."
        ) from error
    except (OSError, ValueError, DatasetsError, DatasetBuildError) as error:
        raise HidecError(f"Cannot load the data set {name}: {error.__cause__ or error}") from error


def split_table(source: Any, options: TextOptions, split: str) -> Records:
    """One split of a data set."""
    splits = load_splits(source, options)
    name = None if isinstance(source, Mapping) else os.fspath(source)
    if split not in splits:
        raise HidecError(f"{name or 'The data'} has no split {split!r}. Choose one with --split: {', '.join(splits)}.")
    return object_table(splits[split], name, format=f"data set, split {split}")


def is_parquet(file: File) -> bool:
    """A text may start with `PAR1` too, but holds no NUL."""
    return file.head.startswith(b"PAR1") and b"\0" in file.head


class ParquetRows:
    """A Parquet file's rows, a batch at a time, with the features that `datasets` recorded in it."""

    def __init__(self, file: File) -> None:
        import pyarrow
        from pyarrow import parquet

        try:
            self._file = parquet.ParquetFile(file.seekable())
        except (pyarrow.ArrowException, OSError) as error:
            raise HidecError(f"the Parquet file is cut short or damaged ({error}). Copy it again.") from error
        schema = self._file.schema_arrow
        metadata = schema.metadata or {}
        self.features = None
        if b"ClassLabel" in metadata.get(b"huggingface", b""):
            from datasets import Features  # Slow to import, and needed only for the names of classes.

            self.features = Features.from_arrow_schema(schema)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        import pyarrow

        try:
            for batch in self._file.iter_batches(_PARQUET_BATCH_ROWS):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise HidecError(f"the Parquet file is damaged ({error}). Copy it again.") from error
