"""What the page shows of a project: texts with their advice, filtered lists, and the spread over the tree."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from modeling_hidec.tasks.serve.pages import shown_node
from modeling_hidec.tasks.workbench.project import Project

PAGE_ROWS = 50
SHOWN_CHARACTERS = 10_000
MOST_COMPARED = 10_000
SIMILAR = 3
LEAST_SIMILARITY = 0.4

STATUSES = {
    "all": "1",
    "open": "labels IS NULL AND level < :level AND state != 'blank'",
    "automated": "labels IS NULL AND level >= :level",
    "labelled": "labels IS NOT NULL",
    "skipped": "state = 'skipped'",
}
ORDERS = {"file": "id", "unsure": "confidence NULLS LAST", "sure": "confidence DESC"}


class Filter(BaseModel):
    status: Literal["all", "open", "automated", "labelled", "skipped"] = "all"
    words: str = Field(default="", max_length=200)
    branch: str | None = None
    order: Literal["file", "unsure", "sure"] = "file"

    def select(self, project: Project, columns: str, rest: str = "") -> list[sqlite3.Row]:
        conditions = ["copies", STATUSES[self.status]]
        values: dict[str, Any] = {"level": precision(project)}
        for number, word in enumerate(self.words.casefold().split()):
            conditions.append(f"instr(folded, :word{number})")
            values[f"word{number}"] = word
        if self.branch is not None:
            conditions.append("instr(coalesce(labels, answer), :branch)")
            values["branch"] = f" {project.taxonomy.index(self.branch)} "
        query = f"SELECT {columns} FROM texts NOT INDEXED WHERE {' AND '.join(conditions)} {rest}"
        return project.db.execute(query, values).fetchall()


def precision(project: Project) -> float:
    """That at which the person wants to automate."""
    return project.get("precision", 0.9)


def counts(project: Project) -> dict[str, int]:
    """The rows with each status."""
    sums = ", ".join(f"total(copies) FILTER (WHERE {condition}) AS '{name}'" for name, condition in STATUSES.items())
    [row] = Filter().select(project, f"{sums}, total(copies) FILTER (WHERE NOT model AND state = 'open') AS unanswered")
    return {name: int(number) for name, number in dict(row).items()}


def page(project: Project, wanted: Filter, start: int) -> dict[str, Any]:
    """A first page that is not full needs no second pass over the texts to count them."""
    found = wanted.select(project, "id, copies", f"ORDER BY {ORDERS[wanted.order]} LIMIT {PAGE_ROWS} OFFSET {start:d}")
    texts, rows = len(found), sum(row["copies"] for row in found)
    if start or texts == PAGE_ROWS:
        [(texts, rows)] = wanted.select(project, "count(*), total(copies)")
    return {"texts": texts, "rows": int(rows), "shown": shown_texts(project, [row["id"] for row in found])}


def shown_texts(project: Project, ids: Sequence[int]) -> list[dict[str, Any]]:
    """Each has a person's labels, or else the model's."""
    rows = project.texts(ids)
    level = precision(project)
    labels = project.unpacked([row["labels"] or row["answer"] for row in rows])
    return [
        {
            **{name: row[name] for name in ("id", "action", "copies", "state", "confidence")},
            "text": row["text"][:SHOWN_CHARACTERS] + "…" * (len(row["text"]) > SHOWN_CHARACTERS),
            "labels": [shown_node(project.taxonomy, node) for node in nodes],
            "is_labelled": row["labels"] is not None,
            "is_automated": row["labels"] is None and row["level"] >= level,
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
