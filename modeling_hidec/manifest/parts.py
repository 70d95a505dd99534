"""Checksums that tie the parts of a checkpoint or an export together. They find accidents, not tampering.

The taxonomy and the vocabulary are summed by their content, because editors, git and transformers rewrite their files.
"""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy

CHUNK_BYTES = 2**20


def file_digest(path: Path) -> str:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
        return f"{file.tell()}:{checksum:08x}"


def taxonomy_digest(taxonomy: Taxonomy) -> str:
    """Of the ids, the names and the links, in their order."""
    links = np.stack(taxonomy.parents_of(np.arange(len(taxonomy)))).astype("<i8")
    checksum = zlib.crc32(links.tobytes(), _text_checksum([*taxonomy.ids, *taxonomy.names]))
    return f"{len(taxonomy)}:{checksum:08x}"


def vocabulary_digest(vocabulary: Mapping[str, int], size: int) -> str:
    """Of the first `size` tokens, so that more can be added."""
    tokens = [""] * size
    for token, number in vocabulary.items():
        if number < size:
            tokens[number] = token
    return f"{size}:{_text_checksum(tokens):08x}"


def _text_checksum(texts: Iterable[str]) -> int:
    return zlib.crc32("\0".join(texts).encode("utf-8", "replace"))


def digests_of(files: Iterable[Path], taxonomy: Taxonomy, vocabulary: Mapping[str, int] | None) -> dict[str, Any]:
    """What a settings file keeps under `digests`."""
    return {
        "files": {file.name: file_digest(file) for file in sorted(files)},
        "taxonomy": taxonomy_digest(taxonomy),
        "vocabulary": vocabulary_digest(vocabulary, len(vocabulary)) if vocabulary else None,
    }


class SavedDigests:
    """Checks the parts of the model `source` against its settings. A model that was saved without digests passes."""

    def __init__(self, source: str, settings: Mapping[str, Any]) -> None:
        self.source = source
        saved = settings.get("digests") or {"files": {}}
        if not isinstance(saved, dict) or not isinstance(saved.get("files"), dict):
            self.refuse("its digests cannot be read")
        self.files: dict[str, str] = saved["files"]
        self.taxonomy = saved.get("taxonomy")
        self.vocabulary = saved.get("vocabulary")

    def refuse(self, cause: str) -> NoReturn:
        raise HidecError(f"Cannot load the model {self.source}, which is damaged: {cause}. Restore it from a copy.")

    def check_files(self, folder: Path) -> None:
        for name, digest in self.files.items():
            file = folder / Path(name).name
            if not file.is_file():
                self.refuse(f"it lacks {name}")
            if file_digest(file) != digest:
                self.refuse(f"{name} is not the file that was saved with it")

    def check_taxonomy(self, taxonomy: Taxonomy) -> None:
        if self.taxonomy and taxonomy_digest(taxonomy) != self.taxonomy:
            raise HidecError(
                f"Cannot load the model {self.source}: its taxonomy.json is not the one that its weights belong to. "
                "Restore that file from a copy. `hidec update` moves a model to a changed taxonomy."
            )

    def check_vocabulary(self, vocabulary: Mapping[str, int]) -> None:
        if not self.vocabulary:
            return
        size = str(self.vocabulary).partition(":")[0]
        is_long_enough = size.isdecimal() and int(size) <= len(vocabulary)
        if not is_long_enough or vocabulary_digest(vocabulary, int(size)) != self.vocabulary:
            self.refuse("its tokenizer.json is not the one that its weights belong to")
