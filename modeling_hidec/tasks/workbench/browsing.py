"""What the page shows of a project: texts with their advice, filtered lists, and the spread over the tree."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from modeling_hidec.tasks.serve.pages import shown_node
from modeling_hidec.tasks.workbench.labelling import last_action
from modeling_hidec.tasks.workbench.project import Project
from modeling_hidec.tasks.workbench.quality import AUTOMATED, promised

PAGE_ROWS = 50
MOST_SORTED = 5000
SHOWN_CHARACTERS = 10_000
MOST_COMPARED = 10_000
SIMILAR = 3
LEAST_SIMILARITY = 0.4

STATUSES = {
    "all": "1",
    "open": f"labels IS NULL AND state != 'blank' AND NOT ({AUTOMATED})",
    "automated": AUTOMATED,
    "labelled": "labels IS NOT NULL",
    "skipped": "state = 'skipped'",
}
ORDERS = {"file": "id", "unsure": "confidence NULLS LAST", "sure": "confidence DESC"}


class Filter(BaseModel):
    status: Literal["all", "open", "automated", "labelled", "skipped"] = "all"
    words: str = Field(default="", max_length=200)
    branch: str | None = None
    order: Literal["file", "unsure", "sure"] = "file"

    def select(self, project: Project, columns: str, rest: str = "", ordered: bool = False) -> list[sqlite3.Row]:
        """SQLite would choose an index that lacks some columns, and then look most texts up one by one."""
        is_in_index = self.order != "file" if ordered else not self.words.strip()
        index = "INDEXED BY by_confidence" if is_in_index else "NOT INDEXED"
        conditions = ["copies", STATUSES[self.status]]
        values: dict[str, Any] = promised(project)
        for number, word in enumerate(self.words.casefold().split()):
            conditions.append(f"folded GLOB :word{number}")  # Quicker than `instr`.
            values[f"word{number}"] = "*{}*".format(re.sub(r"[*?[]", r"[\g<0>]", word))
        if self.branch is not None:
            conditions.append("instr(coalesce(labels, answer), :branch)")
            values["branch"] = f" {project.taxonomy.index(self.branch)} "
        query = f"SELECT {columns} FROM texts {index} WHERE {' AND '.join(conditions)} {rest}"
        return project.db.execute(query, values).fetchall()


def counts(project: Project) -> dict[str, int]:
    """The rows with each status."""
    sums = ", ".join(f"total(copies) FILTER (WHERE {condition}) AS '{name}'" for name, condition in STATUSES.items())
    [row] = Filter().select(project, f"{sums}, total(copies) FILTER (WHERE NOT model AND state = 'open') AS unanswered")
    return {name: int(number) for name, number in dict(row).items()}


def page(project: Project, wanted: Filter, start: int) -> dict[str, Any]:
    """One pass counts the texts, and few are then sorted. Of many, a page soon comes together in the order's index."""
    seen = last_action(project) or 0
    [(texts, rows, ids)] = wanted.select(project, "count(*), total(copies), json_group_array(id)")
    rest = f"ORDER BY {ORDERS[wanted.order]} LIMIT {PAGE_ROWS} OFFSET {start:d}"
    if texts <= MOST_SORTED:
        found = project.all(
            f"SELECT id FROM texts NOT INDEXED WHERE id IN (SELECT value FROM json_each(?)) {rest}", ids
        )
    else:
        found = wanted.select(project, "id", rest, ordered=True)
    shown = shown_texts(project, [row["id"] for row in found])
    return {"texts": texts, "rows": int(rows), "shown": shown, "seen_action": seen}


def shown_texts(project: Project, ids: Sequence[int]) -> list[dict[str, Any]]:
    """Each has a person's labels, or else the model's."""
    query = f"SELECT texts.*, {AUTOMATED} AS is_automated FROM json_each(:ids) CROSS JOIN texts ON texts.id = value"
    rows = project.db.execute(query, {**promised(project), "ids": json.dumps(list(ids))}).fetchall()
    labels = project.unpacked([row["labels"] or row["answer"] for row in rows])
    return [
        {
            **{name: row[name] for name in ("id", "action", "copies", "state", "confidence")},
            "text": row["text"][:SHOWN_CHARACTERS] + "…" * (len(row["text"]) > SHOWN_CHARACTERS),
            "labels": [shown_node(project.taxonomy, node) for node in nodes],
            "is_labelled": row["labels"] is not None,
            "is_automated": bool(row["is_automated"]),
        }
        for row, nodes in zip(rows, labels, strict=True)
    ]


def for_review(project: Project, text: int) -> dict[str, Any] | None:
    """With the suggestions, and the other cells of its first row."""
    if not (shown := shown_texts(project, [text])):
        return None
    advice = project.all("SELECT suggestions, has_words FROM advice WHERE text = ?", text)
    suggestions, has_words = advice[0] if advice else ("[]", False)
    cells = json.loads(project.value("SELECT cells FROM rows WHERE text = ? LIMIT 1", text) or "{}")
    texts = project.get("table")["text_columns"]
    return shown[0] | {
        "suggestions": [
            shown_node(project.taxonomy, node).model_dump() | {"score": score, "words": words}
            for node, score, words in json.loads(suggestions)
        ],
        "has_words": bool(has_words),
        "cells": [(column, str(cell)[:200]) for column, cell in cells.items() if cell and column not in texts],
    }


def similar(project: Project, text: int) -> list[dict[str, Any]]:
    """The nearest of the texts that were labelled last."""
    own = project.value("SELECT vector FROM vectors WHERE text = ?", text)
    query = """SELECT id, vector FROM texts JOIN vectors ON vectors.text = id
        WHERE state IN ('checked', 'bulk') AND id != ? ORDER BY action DESC LIMIT ?"""
    others = project.all(query, text, MOST_COMPARED) if own else []
    if not others:
        return []
    vectors = np.frombuffer(b"".join(row["vector"] for row in others), np.float16).reshape(len(others), -1)
    cosines = vectors.astype(np.float32) @ np.frombuffer(own, np.float16)
    nearest = np.argsort(-cosines)[:SIMILAR]
    return shown_texts(project, [others[at]["id"] for at in nearest if cosines[at] >= LEAST_SIMILARITY])


def spread(project: Project, parent: str | None) -> list[dict[str, Any]]:
    """The children of a node that have rows, the fullest first."""
    taxonomy = project.taxonomy
    node = taxonomy.root if parent is None else taxonomy.index(parent)
    _, children = taxonomy.children_of(np.array([node]))
    columns = "coalesce(labels, answer, '') AS own, sum(copies)"
    rows: Counter[int] = Counter()
    for nodes, copies in Filter(branch=parent).select(project, columns, "GROUP BY own"):
        rows.update(dict.fromkeys(map(int, nodes.split()), copies))
    filled = sorted((child for child in children.tolist() if rows[child]), key=lambda child: -rows[child])
    return [shown_node(taxonomy, child).model_dump() | {"rows": rows[child]} for child in filled]
