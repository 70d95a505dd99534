"""Reads the files that a person brings, says how, and fills the project from them."""

import json
import random
import re
import secrets
import shutil
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted
from constrained_generation.files.readings import Reading, UnclearFileError
from constrained_generation.options import take
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.reading import read_and_explain
from modeling_hidec.core.known import key_of
from modeling_hidec.core.text import readable
from modeling_hidec.data.columns import text_columns, text_of
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.rows import cell_at
from modeling_hidec.data.sheet_columns import MODEL, RANDOM
from modeling_hidec.data.tables import open_table
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.workbench.labelling import Change, apply, record
from modeling_hidec.tasks.workbench.project import Project

MAX_ROWS = 1_000_000
SHOWN_ROWS = 4
_ONE_READER = threading.RLock()
"""Warnings are caught for the whole process."""

Kind = Literal["taxonomy", "table", "labels"]


class Upload(BaseModel):
    """A file in the project's folder, and how to read it."""

    folder: str = Field(pattern="^[0-9a-f]{32}$")
    name: str = Field(pattern=r"^[^/\\:\x00]{1,200}$")
    options: dict[str, str | int | bool] = {}
    without_labels: bool = False

    def path(self, project: Project) -> Path:
        return project.uploads / self.folder / self.name

    def settings(self, kind: type[Any]) -> Any:
        """Those of the options that the dataclass has."""
        return take(kind, dict(self.options))


def describe(project: Project, kind: Kind, upload: Upload) -> dict[str, Any]:
    """How the file reads, or why it does not, and the other ways to read it. Only a good reading is kept."""
    specs = fields(TaxonomyOptions if kind == "taxonomy" else ReadOptions)
    found: dict[str, Any] = {"upload": upload.model_dump(), "readings": [], "columns": []}
    found["fields"] = [
        {"name": spec.name, "type": str(spec.type), "help": spec.metadata["help"], "choices": spec.metadata["choices"]}
        for spec in specs
        if "Hub" not in spec.metadata["help"]
    ]
    with _ONE_READER:
        with (
            suppress(HidecError),
            _reading(project),
            open_table(upload.path(project), upload.settings(TextOptions), "test") as table,
        ):
            found["columns"] = table.columns
        try:
            with _reading(project) as caught:
                found |= {"taxonomy": _taxonomy, "table": _table, "labels": _labels}[kind](project, upload)
        except HidecError as error:
            readings = error.readings if isinstance(error, UnclearFileError) else []
            return found | {"problem": getattr(error, "problem", str(error)), "readings": list(map(asdict, readings))}
        found["warnings"] = list(dict.fromkeys(_plain(project, str(warning.message)) for warning in caught))
        if not project.get("table"):
            project.set(drafts=project.get("drafts", {}) | {kind: found})
    return found


def start(project: Project, with_labels: bool) -> None:
    """Fill the project from the files that were read last."""
    with _reading(project):
        drafts = {kind: Upload(**found["upload"]) for kind, found in project.get("drafts", {}).items()}
        if project.get("table") or "table" not in drafts:
            raise HidecError("The project has been changed in another tab. Reload this page.")
        examples = _own_labels(project, drafts["table"])
        facts, rows = _read_rows(project, drafts["table"], examples)
        more = _read_labels(project, drafts["labels"]) if with_labels and "labels" in drafts else None
        with project.transaction() as db:
            _fill(project, rows)
            for own in filter(None, (examples, more)):
                _add_labels(project, own)
            db.execute("DELETE FROM actions")
            db.execute("DELETE FROM replaced")
            project.set(table=facts | {"draw": secrets.token_hex(6)})


def reset(project: Project) -> None:
    """Go back to the choice of files."""
    with project.transaction() as db:
        if project.value("SELECT count(*) FROM actions"):
            raise HidecError("That would lose your labels. For other files, start a workbench on a new folder.")
        for table in ("texts", "rows", "advice", "vectors"):
            db.execute(f"DELETE FROM {table}")
        db.execute("DELETE FROM settings WHERE name NOT IN ('drafts', 'taxonomy', 'several')")
    shutil.rmtree(project.models, ignore_errors=True)


def add_labels(project: Project, upload: Upload) -> str:
    """As one action. Returns what it did, in words."""
    with _reading(project):
        examples = _read_labels(project, upload)
    with project.transaction():
        return _add_labels(project, examples)


def remove_unused_uploads(project: Project) -> None:
    used = {found["upload"]["folder"] for found in project.get("drafts", {}).values()}
    for folder in project.uploads.glob("*"):
        if folder.name not in used:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _reading(project: Project) -> Iterator[list[warnings.WarningMessage]]:
    with _ONE_READER, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield caught
        except UnclearFileError as error:
            raise UnclearFileError(_plain(project, error.problem), error.readings) from None
        except HidecError as error:
            raise HidecError(_plain(project, str(error))) from None


def _plain(project: Project, message: str) -> str:
    """Without the upload's folder, and with each flag as the page's form calls it."""
    message = re.sub(rf"{re.escape(str(project.uploads))}.[0-9a-f]{{32}}.", "", message)
    return re.sub(r"(?<!\S)--([a-z][a-z-]+)", lambda flag: f"“{flag[1].replace('-', ' ').capitalize()}”", message)


def _taxonomy(project: Project, upload: Upload) -> dict[str, Any]:
    taxonomy, reading = read_and_explain(upload.path(project), **upload.options)
    if project.get("table"):
        raise HidecError("The project has been started in another tab. Reload this page.")
    project.set(taxonomy=taxonomy.to_dict())
    project.taxonomy = taxonomy
    top = [taxonomy.names[node] for node in taxonomy.layers[0]]
    return {
        "summary": f"{reading.description} This gives {reading.result}.",
        "samples": [f"Top level: {quoted(top, 8)}"],
    }


def _table(project: Project, upload: Upload) -> dict[str, Any]:
    examples = _own_labels(project, upload)
    facts, rows = _read_rows(project, upload, examples)
    summary = f"{len(rows):,} rows. The texts are in {quoted(facts['text_columns'], 20)}."
    readings = []
    for column in facts["columns"]:
        cell = next((str(cells[column]) for _, cells in rows[:100] if cells.get(column)), "")
        if [column] != facts["text_columns"] and any(map(str.isalpha, cell)):
            readings.append(Reading(f"The texts are in {column!r}.", f"{cell!r:.80}", {"text_column": column}))
    if examples:
        columns = examples.readings[0].label_columns.describe()
        summary += (
            f" {len(examples.texts):,} of them have labels of your taxonomy, in {columns}. The others get answers."
        )
    elif not upload.without_labels and len(facts["columns"]) > 1:
        summary += " No other column was read as labels."
    samples = [readable(text)[:200] for text, _ in rows[:SHOWN_ROWS]]
    return {
        "summary": summary,
        "samples": samples,
        "readings": list(map(asdict, readings)),
        "has_labels": bool(examples),
    }


def _labels(project: Project, upload: Upload) -> dict[str, Any]:
    examples = _read_labels(project, upload)
    [report, *_] = examples.readings
    pairs = zip(examples.texts[:SHOWN_ROWS], examples.resolve(project.taxonomy).to_lists(), strict=False)
    names = project.taxonomy.names
    return {
        "summary": f"{len(examples.texts):,} labelled rows. {_plain(project, report.note())}",
        "samples": [
            f"{text[:200]} → {', '.join(names[node] for node in nodes) or 'no label'}" for text, nodes in pairs
        ],
        "readings": list(map(asdict, report.alternatives)),
    }


def _read_labels(project: Project, upload: Upload) -> Examples:
    examples = read_examples(upload.path(project), upload.settings(ReadOptions), "train", project.taxonomy)
    _, [examples] = with_taxonomy([examples], project.taxonomy, Progress(quiet=True))
    examples.resolve(project.taxonomy)
    columns = [column for report in examples.readings for column in report.label_columns.columns]
    if any(column.startswith("predicted_") for column in columns):
        raise HidecError(f"The labels in {quoted(columns)} are a model's. Give --label-column with a person's.")
    return examples


def _own_labels(project: Project, upload: Upload) -> Examples | None:
    """A table to classify may have a column with labels of the taxonomy. A row with any other label is to be done."""
    upload = upload.model_copy(update={"options": {"skip_unknown": True} | upload.options})
    try:
        return None if upload.without_labels else _read_labels(project, upload)
    except HidecError:
        if upload.options.get("label_column"):
            raise
        return None


def _read_rows(
    project: Project, upload: Upload, examples: Examples | None
) -> tuple[dict[str, Any], list[tuple[str, dict[str, Any]]]]:
    """What is kept about the table, and each row's text and cells."""
    options = upload.settings(TextOptions)
    if examples:
        options = replace(options, text_column=examples.text_columns)
    rows = []
    with open_table(upload.path(project), options, "test") as table:
        texts = text_columns(table, options)
        for place, cells in table.records():
            rows.append((text_of(place, cells, texts), {**cells, **{name: cell_at(cells, name) for name in texts}}))
            if len(rows) > MAX_ROWS:
                raise HidecError(f"The table has over {MAX_ROWS:,} rows. Bring a part, and use its model on the rest.")
    if not any(key_of(text) for text, _ in rows):
        raise HidecError(f"Every text in {quoted(texts)} is empty. Give --text-column.")
    columns = list(dict.fromkeys([*table.columns, *(column for _, cells in rows for column in cells)]))
    delimiter = ";" if table.form and table.form.dialect.delimiter == ";" else ","  # The one that their Excel opens.
    return {"name": upload.name, "columns": columns, "text_columns": texts, "delimiter": delimiter}, rows


def _key(text: str) -> str:
    """Equal for texts that differ only in markup, case, spacing or a sentence's punctuation."""
    key = key_of(text)
    return "{} {}".format(*key.as_sentence()) if key else ""


def _add_texts(project: Project, texts: dict[str, str]) -> dict[str, int]:
    """`texts` are by key. Returns the ids of all, by key. A page that shows an earlier start cannot label these."""
    action = project.db.execute("INSERT INTO actions DEFAULT VALUES").lastrowid
    project.db.execute("DELETE FROM actions WHERE id = ?", (action,))
    storable = [(key, text.encode(errors="replace").decode()) for key, text in texts.items()]
    values = [(key, text, text.casefold(), "open" if key else "blank", action) for key, text in storable]
    project.db.executemany(
        "INSERT OR IGNORE INTO texts (key, text, folded, state, action) VALUES (?, ?, ?, ?, ?)", values
    )
    return {row["key"]: row["id"] for row in project.all("SELECT key, id FROM texts")}


def _fill(project: Project, rows: list[tuple[str, dict[str, Any]]]) -> None:
    keys = [_key(text) for text, _ in rows]
    first_spellings: dict[str, str] = {}
    for key, (text, _) in zip(keys, rows, strict=True):
        first_spellings.setdefault(key, text)
    ids = _add_texts(project, {key: readable(text) for key, text in first_spellings.items()})
    values = [(number, ids[keys[number]], json.dumps(cells, default=str)) for number, (_, cells) in enumerate(rows)]
    project.db.executemany("INSERT INTO rows VALUES (?, ?, ?)", values)
    turns = random.sample(range(len(rows)), len(rows))
    project.db.executemany(
        "UPDATE texts SET copies = copies + 1, turn = min(coalesce(turn, ?1), ?1) WHERE id = ?2",
        [(turn if key else None, ids[key]) for turn, key in zip(turns, keys, strict=True)],
    )
    record(project, 0)


def _add_labels(project: Project, examples: Examples) -> str:
    """Labels that a sheet marks as a model's count as bulk, and so replace none that was checked."""
    given: dict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
    spellings = {}
    labels = examples.resolve(project.taxonomy).to_lists()
    for text, nodes, origin in zip(examples.texts, labels, examples.origins, strict=True):
        if key := _key(text):
            given[key][tuple(nodes)] = origin
            spellings[key] = text
    agreed = {key: next(iter(own.items())) for key, own in given.items() if len(own) == 1}
    ids = _add_texts(project, {key: spellings[key] for key in agreed})
    rows = project.texts([ids[key] for key in agreed])
    packed = project.packed([nodes for nodes, _ in agreed.values()])
    changes = {}
    replaced, last_turn, last_sent = 0, -1, project.get("last_turn_sent", -1)
    for row, new, (own, origin) in zip(rows, packed, agreed.values(), strict=True):
        if row["labels"] == new or (origin == MODEL and row["state"] == "checked"):
            continue
        changes[row["id"]] = Change("bulk" if origin == MODEL else "checked", own)
        replaced += row["labels"] is not None
        if origin == RANDOM and row["copies"] and row["turn"] <= last_sent:
            last_turn = max(last_turn, row["turn"])
    apply(project, changes, last_turn)
    if any(len(nodes) > 1 for nodes, _ in agreed.values()):
        project.set(several=True)
    message = f"Texts with a new label: {len(changes):,}."
    if replaced:
        message += f" Of these, {replaced:,} had another label, which Undo brings back."
    if disputed := len(given) - len(agreed):
        message += f" Left as they were, since the file gives them different labels: {disputed:,}."
    return message
