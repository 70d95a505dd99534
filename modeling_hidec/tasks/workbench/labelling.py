"""Which text comes next, and what a person's actions do.

Only open rows are automated, so the rows that back the promise are drawn from those. They stand in line in a random
order, and a drawn one cannot be got round: skipped, it counts as a mistake, and labelled in bulk, it is asked again.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from constrained_generation.errors import HidecError
from modeling_hidec.tasks.workbench.project import Project

MOST_DRAWN = 2000
"""Until so many texts are drawn, at least every other one that is asked about is random."""
IN_LINE = "state = 'open' AND NOT drawn_from AND turn >= 0"


class Change(NamedTuple):
    state: str
    labels: Sequence[int] | None = None


def upcoming(project: Project, most: int) -> list[int]:
    """Up to `most` texts of each kind that may soon be asked about. The first is the next."""
    again = project.column(
        "SELECT id FROM texts INDEXED BY drawn WHERE drawn_from AND state IN ('open', 'bulk') ORDER BY turn LIMIT ?",
        most,
    )
    picked: list[int] = []
    for order in ("pick", "confidence"):
        query = f"SELECT id FROM texts INDEXED BY by_{order} WHERE state = 'open' AND {order} >= 0 AND copies"
        picked = picked or project.column(f"{query} ORDER BY {order} LIMIT ?", most)
    picked = picked or project.column("SELECT id FROM texts WHERE state = 'open' AND copies LIMIT ?", most)
    random = in_line(project, most)
    return again + (random + picked if room_in_draw(project) else picked + random)


def in_line(project: Project, most: int) -> list[int]:
    """The texts that would be drawn next."""
    return project.column(f"SELECT id FROM texts INDEXED BY by_turn WHERE {IN_LINE} ORDER BY turn LIMIT ?", most)


def room_in_draw(project: Project) -> int:
    """How many more texts may be drawn now. The other half of those that were checked is for the model to learn."""
    query = "SELECT count(*) FROM (SELECT 1 FROM texts WHERE state = 'checked' AND copies LIMIT ?)"
    checked = project.value(query, 2 * MOST_DRAWN)
    return max(0, (checked + 1) // 2 - project.value("SELECT count(*) FROM texts WHERE drawn_from"))


def apply(project: Project, changes: Mapping[int, Change], last_turn: int = -1) -> None:
    """Make them as one action, within a transaction. The texts in line up to `last_turn` are drawn by it.

    Otherwise the first in line is drawn if it is among them, however it is labelled, since it may have been on screen.
    """
    if not changes:
        return
    db = project.db
    drawn = project.column(f"SELECT id FROM texts INDEXED BY by_turn WHERE {IN_LINE} AND turn <= ?", last_turn)
    drawn = drawn or [text for text in in_line(project, 1) if text in changes and room_in_draw(project)]
    changes = {**dict.fromkeys(drawn, Change("open")), **changes}
    action = db.execute("INSERT INTO actions DEFAULT VALUES").lastrowid
    packed = project.packed([change.labels or [] for change in changes.values()])
    updates = [
        (change.state, None if change.labels is None else labels, action, text)
        for (text, change), labels in zip(changes.items(), packed, strict=True)
    ]
    keep = "INSERT INTO replaced SELECT ?, id, state, labels, action, drawn_from FROM texts WHERE id = ?"
    db.executemany(keep, [(action, text) for text in changes])
    db.executemany("UPDATE texts SET state = ?, labels = ?, action = ? WHERE id = ?", updates)
    open_rows = project.get("open_rows")
    db.executemany(
        "UPDATE texts SET drawn_from = ? WHERE id = ?", [(open_rows - at, text) for at, text in enumerate(drawn)]
    )
    record(project, len(changes))


def record(project: Project, changes: int) -> None:
    """Count the changes, and how many of the drawn texts stand for rows that are no longer open.

    Where a tenth of the rows from which a text was drawn have since been labelled by choice, that is a tenth of it.
    """
    open_rows = project.value("SELECT coalesce(sum(copies), 0) FROM texts WHERE state = 'open'")
    sizes = project.column("SELECT drawn_from FROM texts WHERE drawn_from ORDER BY turn DESC")
    gone = sum(max(0, 1 - (open_rows + drawn_since) / size) for drawn_since, size in enumerate(sizes, 1))
    project.set(changes=project.get("changes", 0) + changes, open_rows=open_rows, gone=gone)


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


def label_in_bulk(project: Project, labels: Mapping[int, Sequence[int]], seen_action: int) -> int:
    """What was checked by itself stays. Returns the number of rows that were labelled."""
    with project.transaction():
        rows = [row for row in project.texts(list(labels)) if row["state"] not in ("checked", "blank")]
        if any(row["labels"] is not None and row["action"] > seen_action for row in rows):
            raise HidecError("Some of these rows have just been labelled in another tab. Look at them again.")
        apply(project, {row["id"]: Change("bulk", labels[row["id"]]) for row in rows})
    return sum(row["copies"] for row in rows)


def last_action(project: Project) -> int | None:
    return project.value("SELECT max(id) FROM actions")


def undo(project: Project, action: int) -> list[int]:
    """Take back the last action, and return its texts. One that it drew is first in line again."""
    with project.transaction() as db:
        if action != last_action(project):
            raise HidecError("Something has just been done in another tab, so nothing was undone.")
        texts = project.column("SELECT text FROM replaced WHERE by = ?", action)
        db.execute(
            """UPDATE texts
            SET (state, labels, action, drawn_from, level) = (old.state, old.labels, old.action, old.drawn_from, 0)
            FROM replaced AS old WHERE old.by = ? AND old.text = texts.id""",
            (action,),
        )
        db.execute("DELETE FROM replaced WHERE by = ?", (action,))
        db.execute("DELETE FROM actions WHERE id = ?", (action,))
        record(project, len(texts))
    return texts
