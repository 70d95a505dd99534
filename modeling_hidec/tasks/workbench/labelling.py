"""Which text comes next, and what a person's actions do.

The rows have one random order, fixed at the start. The rows that back the promise, which are called drawn, are always
a beginning of that order, so nobody's choice can add one or leave one out. The beginning grows only over a text that
was checked by itself or skipped. A skipped one counts as a mistake, and one that was labelled in bulk is asked again.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from constrained_generation.errors import HidecError
from modeling_hidec.tasks.workbench.project import Project

MOST_DRAWN = 2000
"""Only this many rows of the order are ever drawn. Until then, every other text that is asked about is random."""


class Change(NamedTuple):
    state: str
    labels: Sequence[int] | None = None


def upcoming(project: Project, most: int) -> list[int]:
    """Up to `most` texts of each kind that may soon be asked about. The first is the next."""
    unsettled = "state IN ('open', 'bulk')"
    again = project.column(f"SELECT id FROM texts WHERE is_drawn = 1 AND {unsettled} ORDER BY turn LIMIT ?", most)
    query = f"SELECT id FROM texts WHERE is_drawn = 0 AND turn < {MOST_DRAWN} AND {unsettled} ORDER BY turn LIMIT ?"
    random = project.column(query, most)
    picked: list[int] = []
    for order in ("pick", "confidence"):
        query = f"SELECT id FROM texts WHERE state = 'open' AND {order} >= 0 AND copies ORDER BY {order} LIMIT ?"
        picked = picked or project.column(query, most)
    picked = picked or project.column("SELECT id FROM texts WHERE state = 'open' AND copies LIMIT ?", most)
    if _room_in_draw(project):
        return again + random + picked
    return again + picked + (random if picked else [])


def apply(project: Project, changes: Mapping[int, Change]) -> None:
    """Make them as one action, within a transaction."""
    if not changes:
        return
    db = project.db
    action = db.execute("INSERT INTO actions DEFAULT VALUES").lastrowid
    packed = project.packed([change.labels or [] for change in changes.values()])
    updates = [
        (change.state, None if change.labels is None else labels, action, text)
        for (text, change), labels in zip(changes.items(), packed, strict=True)
    ]
    keep = "INSERT INTO replaced SELECT ?, id, state, labels, action FROM texts WHERE id = ?"
    db.executemany(keep, [(action, text) for text in changes])
    db.executemany("UPDATE texts SET state = ?, labels = ?, action = ? WHERE id = ?", updates)
    project.set(changes=project.get("changes", 0) + len(changes))
    _extend_draw(project)


def label(project: Project, text: int, seen_action: int, labels: Sequence[int] | None) -> None:
    """Check one text. With `None` for its labels, skip it."""
    with project.transaction():
        rows = project.texts([text])
        if not rows or rows[0]["action"] != seen_action:
            raise HidecError("This row has just been changed in another tab. Look at it again.")
        if labels is not None:
            apply(project, {text: Change("checked", labels)})
        elif rows[0]["state"] != "checked":
            [kept] = [None] if rows[0]["labels"] is None else project.unpacked([rows[0]["labels"]])
            apply(project, {text: Change("skipped", kept)})


def label_in_bulk(project: Project, labels: Mapping[int, Sequence[int]]) -> int:
    """What was checked by itself stays. Returns the number of rows that were labelled."""
    with project.transaction():
        rows = [row for row in project.texts(list(labels)) if row["state"] not in ("checked", "blank")]
        apply(project, {row["id"]: Change("bulk", labels[row["id"]]) for row in rows})
    return sum(row["copies"] for row in rows)


def last_action(project: Project) -> int | None:
    return project.value("SELECT max(id) FROM actions")


def undo(project: Project, action: int) -> list[int]:
    """Take back the last action, and return its texts. One that was drawn stays so, and is asked again."""
    with project.transaction() as db:
        if action != last_action(project):
            raise HidecError("Something has just been done in another tab, so nothing was undone.")
        texts = project.column("SELECT text FROM replaced WHERE by = ?", action)
        db.execute(
            """UPDATE texts SET state = old.state, labels = old.labels, action = old.action, level = 0
            FROM replaced AS old WHERE old.by = ? AND old.text = texts.id""",
            (action,),
        )
        db.execute("DELETE FROM replaced WHERE by = ?", (action,))
        db.execute("DELETE FROM actions WHERE id = ?", (action,))
        project.set(changes=project.get("changes", 0) + len(texts))
    return texts


def _room_in_draw(project: Project) -> int:
    """How many more texts may be drawn now. The other half of those that were checked is for the model to learn."""
    checked = project.value("SELECT count(*) FROM texts WHERE state = 'checked' AND copies")
    return max(0, (checked + 1) // 2 - project.value("SELECT count(*) FROM texts WHERE is_drawn = 1"))


def _extend_draw(project: Project) -> None:
    query = f"SELECT id, state FROM texts WHERE is_drawn = 0 AND turn < {MOST_DRAWN} ORDER BY turn LIMIT ?"
    for text, state in project.all(query, _room_in_draw(project)):
        if state not in ("checked", "skipped"):
            break
        project.db.execute("UPDATE texts SET is_drawn = 1 WHERE id = ?", (text,))
