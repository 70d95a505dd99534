"""All that needs the model, in small steps: answers, the words behind them, the choice of rows, and training."""

import json
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats
from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import STATED_LEVELS
from modeling_hidec.storage.opening import open_model
from modeling_hidec.tasks.review.picking import pick_rows
from modeling_hidec.tasks.workbench.exports import write_labels
from modeling_hidec.tasks.workbench.labelling import upcoming
from modeling_hidec.tasks.workbench.project import Project
from modeling_hidec.tasks.workbench.quality import quality
from modeling_hidec.training.run import train
from modeling_hidec.training.zero_shot import init

SUGGESTIONS = 5
STEP_TEXTS = 128
POOL = 1000
"""The texts to ask about are picked among this many."""
PICKS = 200
AHEAD = 20
"""This many of the next picked texts, and of the next random ones, get their words beforehand."""
LEAST_CHANGES = 10
"""A training waits for this many changes, and for a tenth of those that the model has learnt, or else for a pause."""
PAUSE_SECONDS = 15
_OPEN = "labels IS NULL AND turn IS NOT NULL"


class Learner:
    """Each model starts from the first, which knows only the names. So no drawn row can reach it by an earlier one."""

    model: Predictor

    def __init__(self, project: Project, encoder: str | None) -> None:
        self.project = project
        self.encoder = encoder
        self.number = 0
        self._picked_by = 0
        self._last_change = (0, -math.inf)
        self._rests_until = 0.0

    def step(self, wanted: Sequence[int] = ()) -> bool:
        """Do what is most urgent, and say whether there was anything. `wanted` are texts that the person has open."""
        project = self.project
        if not project.get("table"):
            return False
        if not self.number:
            self._begin()
            return True
        self._explain(wanted)
        if self._picked_by != self.number:
            pool = project.column(
                f"SELECT id FROM texts WHERE {_OPEN} AND state = 'open' ORDER BY turn DESC LIMIT ?", POOL
            )
            if not self._answer(self._stale(pool)[:STEP_TEXTS]):
                self._pick(pool)
            return True
        if self._explain(upcoming(project, AHEAD)):
            return True
        query = f"SELECT id FROM texts WHERE {_OPEN} AND model < ? ORDER BY model, turn DESC LIMIT ?"
        stale = project.column(query, self.number, STEP_TEXTS)
        if self._is_training_due() and not (stale and time.monotonic() < self._rests_until):
            self._train()
            return True
        query = (
            "SELECT id FROM texts WHERE state IN ('checked', 'bulk') AND id NOT IN (SELECT text FROM vectors) LIMIT ?"
        )
        if self._embed(project.column(query, STEP_TEXTS)) | self._answer(stale):
            return True
        self._say("")
        return False

    def _say(self, activity: str) -> None:
        if self.project.get("activity") != activity:
            self.project.set(activity=activity)

    def _begin(self) -> None:
        if record := self.project.get("model"):
            self.model = open_model(self.project.models / record["folder"])
            self.number = record["number"]
            return
        self._say("reading")
        texts = self.project.column("SELECT text FROM texts WHERE turn IS NOT NULL")
        folder = self.project.models / "names"
        unlabelled = [{"text": text} for text in texts]
        init(self.project.taxonomy, folder, unlabelled=unlabelled, encoder=self.encoder, overwrite=True, quiet=True)
        self._adopt(folder, 0)

    def _is_training_due(self) -> bool:
        changes = self.project.get("changes", 0)
        if changes != self._last_change[0]:
            self._last_change = (changes, time.monotonic())
        learnt = self.project.get("model")["changes"]
        has_paused = time.monotonic() - self._last_change[1] >= PAUSE_SECONDS
        return changes - learnt >= (1 if has_paused else max(LEAST_CHANGES, learnt // 10))

    def _train(self) -> None:
        project = self.project
        self._say("training")
        began = time.monotonic()
        first = project.models / "names"
        sheet = project.models / "labels.jsonl"
        with project.db:
            project.db.execute("BEGIN")  # The sheet and the drawn rows are those of one moment.
            changes = project.get("changes", 0)
            drawn = project.all("SELECT text, labels, state FROM texts WHERE drawn_from")
            if has_labels := project.value("SELECT 1 FROM texts WHERE labels != ' ' LIMIT 1"):
                write_labels(project, sheet)
        if not has_labels:
            self._adopt(first, changes)
            return
        folder = project.models / str(self.number + 1)
        options: dict[str, Any] = {"recipe": "fast", "epochs": 0, "single_path": not project.get("several", False)}
        train(sheet, folder, start_from=str(first), label_lists="labels", overwrite=True, quiet=True, **options)
        labels = project.unpacked([row["labels"] for row in drawn])
        checked = [own if row["state"] == "checked" else None for row, own in zip(drawn, labels, strict=True)]
        self._adopt(folder, changes, [row["text"] for row in drawn], checked)
        self._rests_until = 2 * time.monotonic() - began  # Answering gets as much time as training.

    def _adopt(self, folder: Path, changes: int, drawn: Sequence[str] = (), labels: Sequence[Any] = ()) -> None:
        """The model before it stays on disk, since it may be on its way to the browser."""
        kept = {"names", folder.name, self.project.get("model", {}).get("folder")}
        self.model = model = open_model(folder)  # Without torch, it answers twice as fast.
        self.number += 1
        record = {
            "number": self.number,
            "folder": folder.name,
            "changes": changes,
            "is_calibrated": model.is_calibrated,
            "quality": quality(model, drawn, labels),
        }
        with self.project.transaction():
            self.project.set(model=record, evidence=model.automation_promise.evidence)
        for other in self.project.models.iterdir():
            if other.name not in kept:
                shutil.rmtree(other, ignore_errors=True)

    def _stale(self, ids: Sequence[int]) -> list[int]:
        return [row["id"] for row in self.project.texts(ids) if row["model"] < self.number]

    def _answer(self, ids: Sequence[int], explain: bool = False) -> bool:
        if not ids:
            return False
        if not explain:
            self._say("answering")
        promise = self.model.automation_promise
        thresholds = {level: least for level in STATED_LEVELS if (least := promise.threshold(level)) is not None}
        texts = [row["text"] for row in self.project.texts(ids)]
        automate = min(thresholds, key=thresholds.__getitem__, default=None)
        verdicts = self.model.assess(texts, suggest=True, top_k=SUGGESTIONS, automate=automate, explain=explain)
        index = self.model.taxonomy.index
        answers = self.project.packed([[index(answer["id"]) for answer in verdict.answers] for verdict in verdicts])
        updates, advice = [], []
        for text, verdict, answer in zip(ids, verdicts, answers, strict=True):
            confidence = verdict.confidence or 0.0
            kept = [level for level, least in thresholds.items() if verdict.decision == "auto" and confidence >= least]
            updates.append((self.number, answer, confidence, max(kept, default=0), text))
            advice.append((text, self._suggestions(verdict), explain))
        with self.project.transaction() as db:
            db.executemany("UPDATE texts SET model = ?, answer = ?, confidence = ?, level = ? WHERE id = ?", updates)
            db.executemany("REPLACE INTO advice VALUES (?, ?, ?)", advice)
        return True

    def _suggestions(self, verdict: Verdict) -> str:
        """As (node, score, words). The answers come first."""
        found: dict[str, tuple[int, float, list[Any]]] = {}
        for answer in (*verdict.answers, *verdict.suggestions):
            words = answer["explanation"][-1]["words"] if "explanation" in answer else []
            found.setdefault(answer["id"], (self.model.taxonomy.index(answer["id"]), round(answer["score"], 6), words))
        return json.dumps(list(found.values())[: max(SUGGESTIONS, len(verdict.answers))])

    def _explain(self, ids: Sequence[int]) -> bool:
        query = """SELECT DISTINCT id FROM texts LEFT JOIN advice ON advice.text = id
            WHERE texts.rowid IN (SELECT value FROM json_each(?)) AND (model < ? OR NOT has_words)"""
        missing = self.project.column(query, json.dumps(list(ids)), self.number)
        self._embed(missing)
        return self._answer(missing, explain=True)

    def _embed(self, ids: Sequence[int]) -> bool:
        """No training changes the encoder, so a text's vector is computed once."""
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT text FROM vectors)"
        if not (missing := self.project.column(query, json.dumps(list(ids)))):
            return False
        vectors = self.model.embed_texts([row["text"] for row in self.project.texts(missing)]).astype(np.float16)
        with self.project.transaction() as db:
            db.executemany(
                "REPLACE INTO vectors VALUES (?, ?)", zip(missing, map(np.ndarray.tobytes, vectors), strict=True)
            )
        return True

    def _vectors(self, ids: Sequence[int]) -> Floats:
        self._embed(ids)
        query = "SELECT vector FROM json_each(?) CROSS JOIN vectors ON text = value"
        stored = b"".join(self.project.column(query, json.dumps(list(ids))))
        return np.frombuffer(stored, np.float16).astype(np.float32).reshape(len(ids), -1)

    def _pick(self, pool: list[int]) -> None:
        """A text that recurs is worth as much as its copies together."""
        query = "SELECT id FROM texts WHERE labels IS NOT NULL AND NOT drawn_from ORDER BY action DESC LIMIT ?"
        labelled = self.project.column(query, POOL)
        doubts = np.array([row["copies"] * (1 - row["confidence"]) for row in self.project.texts(pool)])
        picked = []
        if pool:
            vectors = self._vectors(pool + labelled)
            picked = [pool[at] for at in pick_rows(vectors[: len(pool)], doubts, vectors[len(pool) :], PICKS)]
        with self.project.transaction() as db:
            db.execute("UPDATE texts SET pick = NULL WHERE pick IS NOT NULL")
            db.executemany("UPDATE texts SET pick = ? WHERE id = ?", enumerate(picked))
        self._picked_by = self.number
