"""A project's folder and its SQLite database, which the server and the learner both use."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy

FORMAT_VERSION = 1
DATABASE = "project.sqlite"
LOCK = "project.lock"

SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Equal rows share a text, and with it their labels. Sets of labels are written by `Project.packed`.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    copies INTEGER NOT NULL DEFAULT 0,   -- Its rows. An index entry or an example from another file has none.
    state TEXT NOT NULL DEFAULT 'open',  -- open, skipped, checked (by itself), bulk, or blank (nothing to read)
    labels TEXT,                         -- A person's.
    action INTEGER NOT NULL,             -- The last one that changed it.
    turn INTEGER,                        -- Its first place in a random order of the rows that are not blank.
    drawn_from INTEGER DEFAULT 0,        -- If it was drawn, the number of rows that were then open.
    pick INTEGER,                        -- Its place among the texts that would teach the most.
    model INTEGER NOT NULL DEFAULT 0,    -- The number of the model that gave the next three.
    answer TEXT,
    confidence REAL,
    level REAL NOT NULL DEFAULT 0,       -- The highest precision at which that model automates the answer.
    folded TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    text TEXT NOT NULL
);
CREATE INDEX by_turn ON texts (turn) WHERE state = 'open' AND NOT drawn_from;
CREATE INDEX drawn ON texts (turn, state, drawn_from) WHERE drawn_from;
CREATE INDEX by_pick ON texts (state, pick, copies);
-- It has all that lists and counts ask for, except words, so that they need not pass over the texts themselves.
CREATE INDEX by_confidence ON texts (confidence, copies, state, level, labels, answer, model);
CREATE INDEX by_model ON texts (model, turn DESC) WHERE labels IS NULL AND turn IS NOT NULL;

CREATE TABLE rows (number INTEGER PRIMARY KEY, text INTEGER NOT NULL, cells TEXT NOT NULL);
CREATE INDEX by_text ON rows (text);
CREATE TABLE advice (text INTEGER PRIMARY KEY, suggestions TEXT NOT NULL, has_words INTEGER NOT NULL);
CREATE TABLE vectors (text INTEGER PRIMARY KEY, vector BLOB NOT NULL);

-- What each action replaced, so that it can be undone.
CREATE TABLE actions (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE replaced (
    by INTEGER, text INTEGER, state TEXT, labels TEXT, action INTEGER, drawn_from INTEGER, PRIMARY KEY (by, text)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Project:
    """Each thread has its own connection. Readers never wait, and a write is on disk when its transaction ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.models = folder / "models"
        self.uploads = folder / "uploads"
        self._local = threading.local()

    @property
    def db(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            self._local.db = sqlite3.connect(self.folder / DATABASE, timeout=120, isolation_level=None)
            self._local.db.row_factory = sqlite3.Row
            self._local.db.executescript("PRAGMA synchronous = FULL; PRAGMA mmap_size = 1000000000;")
        return self._local.db

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield self.db

    def all(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self.db.execute(query, values).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.all(query, *values)]

    def value(self, query: str, *values: Any) -> Any:
        return next(iter(self.column(query, *values)), None)

    def texts(self, ids: Sequence[int]) -> list[sqlite3.Row]:
        """In the order of `ids`."""
        query = "SELECT texts.* FROM json_each(?) AS given CROSS JOIN texts ON texts.id = given.value"
        return self.all(query, json.dumps(list(ids)))

    def get(self, name: str, default: Any = None) -> Any:
        value = self.value("SELECT value FROM settings WHERE name = ?", name)
        return default if value is None else json.loads(value)

    def set(self, **values: Any) -> None:
        settings = [(name, json.dumps(value)) for name, value in values.items()]
        self.db.executemany("REPLACE INTO settings VALUES (?, ?)", settings)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        if (saved := self.get("taxonomy")) is None:
            raise HidecError("Bring in a taxonomy first.")
        return Taxonomy.from_dict(saved)

    def packed(self, lists: Sequence[Sequence[int]]) -> list[str]:
        """Each set of nodes with its ancestors, as in " 3 17 ", so that one `instr` finds all texts in a branch."""
        whole = NodeSets.from_lists(lists).with_ancestors(self.taxonomy).to_lists()
        return [" ".join(["", *map(str, nodes), ""]) for nodes in whole]

    def unpacked(self, cells: Sequence[str | None]) -> list[list[int]]:
        lists = [list(map(int, (cell or "").split())) for cell in cells]
        return NodeSets.from_lists(lists).deepest(self.taxonomy).to_lists()


@contextmanager
def claimed_project(folder: Path) -> Iterator[Project]:
    """The project in a folder, or a new one. No second workbench can open it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    is_empty = all(file.name == LOCK or file.name.startswith(".") for file in folder.iterdir())
    if not is_empty and not (folder / DATABASE).exists():
        raise HidecError(
            f"{folder} holds other files, and no project. Give a new folder, such as {folder / 'project'}."
        )
    try:
        claim = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise HidecError(f"A workbench already runs on {folder}. Use its address, or stop it first.") from None
    with claim:
        _prepare(folder / DATABASE)
        yield Project(folder.resolve())


def _prepare(file: Path) -> None:
    try:
        with closing(sqlite3.connect(file)) as db:
            [version] = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise HidecError(
                    f"{file} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade hidec."
                )
            db.execute("PRAGMA journal_mode = WAL")
            if not version:
                db.executescript(SCHEMA)
    except sqlite3.DatabaseError as error:
        raise HidecError(f"{file} cannot be opened: {error}. Restore it from a copy.") from error
