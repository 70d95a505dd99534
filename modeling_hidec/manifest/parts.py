"""Which files make up a checkpoint or an export, and the checks that they belong together.

Only these files are ever replaced, removed or published. The checksums find accidents, not tampering. The taxonomy and
the vocabulary are summed by their content, because editors, git and transformers rewrite their files.
"""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.manifest.code import own_code

CONFIG_FILE = "config.json"
RECORD_FILE = "training.json"
EXPORT_FILE = "export.json"
DATA_FILE = "rows.json"
TAXONOMY_FILE = "taxonomy.json"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_SETTINGS_FILE = "tokenizer_config.json"
WEIGHTS_FILE = "model.safetensors"
VERSIONS = {CONFIG_FILE: 5, EXPORT_FILE: 4, RECORD_FILE: 1, DATA_FILE: 1}
"""An older version only lacks settings, whose defaults give its answers.

| `config.json` | `export.json` | Lacks, besides what the next one lacks |
| 4 | 3 | Digests of training texts, known answers, spelling, some layouts of sentence-transformers |
| 3 | 2 | Digests of files, text columns, prototypes, automation, instant models, any pooling but the mean |
| 2 | 1 | The regression per label, and the fading of late words |
| 1 |   | The calibration and the lexicon |
"""
MODEL_TYPES = ("hidec", "hidec-flat", "hidec-seq2tree")

_CHECKPOINT_DATA = re.compile(
    r"(config|generation_config|taxonomy|tokenizer|tokenizer_config|training)\.json|chat_template\.jinja"
    r"|model(-\d{5}-of-\d{5})?\.safetensors(\.index\.json)?"
)
_EXPORT_DATA = re.compile(
    r"(export|taxonomy|tokenizer)\.json|tables\.safetensors|(encoder|head|pooling)\.onnx(\.data)?"
)
CHUNK_BYTES = 2**20


def checkpoint_files(folder: Path) -> set[str]:
    """Empty unless the folder is a checkpoint. The card and the endpoint's two files are the user's to edit."""
    if _json_object(folder / CONFIG_FILE).get("model_type") not in MODEL_TYPES:
        return set()
    names = _matching(folder, _CHECKPOINT_DATA) | set(own_code(folder))
    if "settings" not in _json_object(folder / RECORD_FILE):  # A user's training data may have this name.
        names.discard(RECORD_FILE)
    return names


def is_export(source: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(source, EXPORT_FILE))


def export_files(folder: Path) -> set[str]:
    """Empty unless the folder is an ONNX export."""
    if "closing_tokens" not in _json_object(folder / EXPORT_FILE):
        return set()
    return _matching(folder, _EXPORT_DATA)


def model_files(folder: Path) -> list[Path]:
    """Of a checkpoint or an export."""
    return [folder / name for name in sorted(checkpoint_files(folder) | export_files(folder))]


def _matching(folder: Path, pattern: re.Pattern[str]) -> set[str]:
    return {file.name for file in folder.iterdir() if pattern.fullmatch(file.name)}


def _json_object(file: Path) -> dict[str, Any]:
    try:
        return read_json(file)
    except HidecError:
        return {}


def read_json(file: Path) -> dict[str, Any]:
    try:
        values = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise HidecError(f"Cannot read {file}: {error}. Restore it from a copy.") from error
    return values if isinstance(values, dict) else {}


def write_json(file: Path, values: Mapping[str, Any]) -> None:
    file.write_text(json.dumps(values, indent=2) + "\n", "utf-8")


def check_version(name: str, version: Any) -> None:
    """`name` is that of a settings file."""
    if version not in range(1, VERSIONS[name] + 1):
        raise HidecError(
            f"{name} has format version {version!r}, and this release reads up to {VERSIONS[name]}. Upgrade hidec."
        )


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


class Manifest:
    """A model's `config.json` or `export.json`, against which its other parts are checked.

    A model that was saved without digests passes. `source` names the model in messages.
    """

    def __init__(self, file: Path, source: str) -> None:
        self.folder = file.parent
        self.source = source
        self.is_export = file.name == EXPORT_FILE
        self.settings = read_json(file) if self.is_export or file.exists() else {}
        if self.is_export:
            check_version(EXPORT_FILE, self.settings.get("format_version"))
        saved = self.settings.get("digests") or {"files": {}}
        if not isinstance(saved, dict) or not isinstance(saved.get("files"), dict):
            self.refuse("its digests cannot be read")
        self.files: dict[str, str] = saved["files"]
        self.taxonomy = saved.get("taxonomy")
        self.vocabulary = saved.get("vocabulary")

    def refuse(self, cause: str) -> NoReturn:
        raise HidecError(f"Cannot load the model {self.source}, which is damaged: {cause}. Restore it from a copy.")

    def check_files(self) -> None:
        for name, digest in self.files.items():
            file = self.folder / Path(name).name
            if not file.is_file():
                self.refuse(f"it lacks {name}")
            if file_digest(file) != digest:
                self.refuse(f"{name} is not the file that was saved with it")

    def checked_taxonomy(self) -> Taxonomy:
        values = read_json(self.folder / TAXONOMY_FILE)
        try:
            taxonomy = Taxonomy.from_dict(values)
        except HidecError as error:
            self.refuse(f"its {TAXONOMY_FILE} cannot be read ({str(error).rstrip('.')})")
        self.check_taxonomy(taxonomy)
        return taxonomy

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


@contextmanager
def explaining_failure(what: str, remedy: str = "") -> Iterator[None]:
    """A damaged file fails in any way at all. The tokenizers library raises a bare `Exception`."""
    try:
        yield
    except HidecError:
        raise
    except Exception as error:
        raise HidecError(f"Cannot load {what}: {first_line(error).rstrip('.')}. {remedy}".strip()) from error


def first_line(error: BaseException) -> str:
    """A library's message without its pages of advice."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
