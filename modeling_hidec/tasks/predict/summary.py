"""What `predict` counts, says at its end, and writes as a summary. It holds no text."""

import hashlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some
from constrained_generation.files.text import open_text
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from modeling_hidec.core.automation import FOREIGN, REASONS
from modeling_hidec.core.decisions import BY_RULE, KNOWN, MODEL
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.parts import file_digest, model_files
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output, is_plain_file, replacing
from modeling_hidec.storage.records import public_name
from modeling_hidec.tasks.output.results import Result
from modeling_hidec.tasks.predict.fallback import FIRST, SECOND
from modeling_hidec.tasks.predict.findings import findings_of
from modeling_hidec.tasks.predict.options import BatchOptions, FindingsError

FORMAT_VERSION = 1
_COUNTS = ("rows", "skipped", "answered", "blank", "out_of_scope", "auto", "review")
_LABELS = "labels\0"
"""Starts the key that counts one answer's ids, which the same character separates."""


def count_results(results: Iterable[Result], blank: Container[int], single_path: bool) -> Counter[str]:
    """A journal keeps these, so the keys are texts. `blank` has the positions of the unreadable texts."""
    keys: list[str | None] = []
    for position, result in enumerate(results):
        own = result.verdict
        if result.is_skipped:
            keys.append("skipped")
            continue
        keys += ["rows", f"source {own.source}", own.decision, own.reason, own.answered_by]
        keys += ["blank" if position in blank else None, "out_of_scope" if own.is_foreign else None]
        if own.rule is not None:
            keys.append(f"rule {own.rule}")
        if answers := own.answers[: 1 if single_path else None]:
            keys += ["answered", _LABELS + "\0".join(answer["id"] for answer in answers)]
    return Counter(filter(None, keys))


def check_summary(file: str | None, output: str | os.PathLike[str] | None, *inputs: object) -> None:
    """Refuse, before any work, a file that cannot be written or should not be."""
    if file is None:
        return
    if not os.fspath(file).lower().endswith(".json") or (output and Path(file).resolve() == Path(output).resolve()):
        raise HidecError(f"--summary needs a file of its own whose name ends in .json, and not {file}.")
    if not (is_plain_file(file) and os.access(Path(file).resolve().parent, os.W_OK)):
        raise HidecError(f"Cannot write {file}. Check that its folder exists.")
    check_output(file, *inputs)


class Summary:
    """Made before any work, when it refuses an earlier summary that does not fit. `options` are those of `assess`."""

    def __init__(self, model: Predictor, options: dict[str, Any], batch: BatchOptions) -> None:
        self.counts: Counter[str] = Counter()
        self._taxonomy = model.taxonomy.in_language(options.get("language"))
        self._rules = options.get("rules")
        self._batch = batch
        self._head: dict[str, Any] = {"format_version": FORMAT_VERSION, "automate": options.get("automate")}
        if batch.summary or batch.against:
            self._head["model"] = _identity(model)
        self._earlier = self._read(batch.against) if batch.against else None

    def finish(self, progress: Progress) -> None:
        facts = self._facts()
        facts["findings"] = list(findings_of(facts, self._earlier))
        for sentence in self._sentences(facts):
            progress.say(sentence)
        for finding in facts["findings"]:
            warnings.warn(finding["message"], stacklevel=4)
        if self._batch.summary:
            with replacing(self._batch.summary) as draft:
                draft.write_text(json.dumps(facts, ensure_ascii=False, indent=1) + "\n", "utf-8")
        if self._batch.strict and facts["findings"]:
            raise FindingsError(facts["findings"])

    def _facts(self) -> dict[str, Any]:
        counts = self.counts
        rows = max(1, counts["rows"])
        facts = self._head | {name: counts[name] for name in _COUNTS}
        facts["automated"] = counts["auto"] / rows if facts["automate"] else None
        facts["reasons"] = {reason: counts[reason] for reason in REASONS if counts[reason]}
        facts["sources"] = {source: counts[f"source {source}"] for source in (KNOWN, BY_RULE, MODEL)}
        if rules := self._rules:
            hits = {hit.row: counts.get(f"rule {hit.row}", 0) for hit in rules.hits}
            facts["rules"] = {
                "columns": rules.columns,
                "hits": {str(row): count for row, count in hits.items() if count},
                "unused": [row for row, count in hits.items() if not count],
            }
        return facts | self._label_counts(rows) if "model" in facts else facts

    def _label_counts(self, rows: int) -> dict[str, Any]:
        """The rows at or below each label, and under `branches` the best answers' first nodes that are a choice."""
        taxonomy = self._taxonomy
        keys = [key for key in self.counts if key.startswith(_LABELS)]
        answers = [list(map(taxonomy.index, key.removeprefix(_LABELS).split("\0"))) for key in keys]
        level = next((level for level, layer in enumerate(taxonomy.layers) if len(layer) > 1), 0)
        below: Counter[int] = Counter()
        branches: Counter[str] = Counter()
        with_ancestors = NodeSets.from_lists(answers).with_ancestors(taxonomy).to_lists()
        for key, own, nodes in zip(keys, answers, with_ancestors, strict=True):
            below.update(dict.fromkeys(nodes, self.counts[key]))
            branches[taxonomy.ids[taxonomy.route(own[0])[: level + 1][-1]]] += self.counts[key]
        labels = {
            taxonomy.ids[node]: {"label": join_path(taxonomy.path(node)), "rows": count, "share": count / rows}
            for node, count in sorted(below.items())
        }
        return {"labels": labels, "branches": dict(branches)}

    def _sentences(self, facts: dict[str, Any]) -> Iterable[str]:
        rows = facts["rows"]
        start = "1 row" if rows == 1 else f"{rows:,} rows"
        if facts["automate"]:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in facts["reasons"].items())
            decisions = f"{facts['auto']:,} auto ({facts['automated']:.0%}), {facts['review']:,} for review"
            yield f"{start}: {decisions} ({reasons})." if reasons else f"{start}: {decisions}."
        else:
            strange = f"; {facts['out_of_scope']:,} {FOREIGN}" if facts["out_of_scope"] else ""
            yield f"{start}: {facts['answered']:,} answered, {rows - facts['answered']:,} without an answer{strange}."
        if facts["skipped"]:
            yield f"Not counted, as a product's variants, headers or filled in already: {facts['skipped']:,} more rows."
        if known := facts["sources"][KNOWN]:
            yield f"Already known, as a category's name or a labelled row: {known:,}."
        if rules := facts.get("rules"):
            unused = f" No row matched those in rows {some(rules['unused'])}." if rules["unused"] else ""
            yield f"Rules on {some(rules['columns'])} matched {sum(rules['hits'].values()):,} rows.{unused}"
        if self.counts[FIRST] or self.counts[SECOND]:
            yield f"The fallback answered {self.counts[SECOND]:,} of them."

    def _read(self, file: str) -> dict[str, Any]:
        with open_text(file) as text:
            try:
                earlier = json.load(text)
                if earlier["format_version"] != FORMAT_VERSION:
                    raise HidecError(f"it has format version {earlier['format_version']!r}. Upgrade hidec.")
                for part in ("taxonomy", "digest"):
                    if earlier["model"][part] != self._head["model"][part]:
                        raise HidecError(
                            f"it is a summary of another {'model' if part == 'digest' else part}, so the shares "
                            "cannot be compared. Make a new one from the earlier rows, with this model and --summary."
                        )
                if earlier["automate"] != self._head["automate"]:
                    raise HidecError(
                        f"its --automate was {earlier['automate'] or 'not given'}. Give both runs the same."
                    )
                list(findings_of(earlier, earlier))  # It reads all that the comparison will.
            except HidecError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise HidecError("it is no summary, or a damaged one. Give a file that --summary wrote.") from error
        return earlier


def _identity(model: Predictor) -> dict[str, str]:
    """The digest is of the weights and their calibration, so it survives a copy and a new card."""
    files = model_files(model.folder) if model.folder else []
    weights = [file for file in files if file.suffix in (".safetensors", ".onnx")]
    taxonomy = model.taxonomy
    parts = {
        "digest": [list(map(file_digest, weights)), model.calibration.to_settings()],
        "taxonomy": [taxonomy.ids, taxonomy.names, taxonomy.first_parents.tolist()],
    }
    digests = {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()) for name, part in parts.items()}
    return {"name": public_name(model.name_or_path), **{name: own.hexdigest()[:16] for name, own in digests.items()}}
