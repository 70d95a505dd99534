"""What is wrong with a batch, by itself or against an earlier one. Both are given as their summaries."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints
from modeling_hidec.core.automation import FOREIGN, FOREIGN_SHARE
from modeling_hidec.core.promise import binomial_tail

CHANCE = 0.001
"""How often each of the five tests may fail on a batch that is like the earlier one."""
MANY = 3 * FOREIGN_SHARE
"""Without an earlier batch, this share of blank or out-of-scope texts is a finding."""
LEAST_SHIFT = 0.02
"""In a large batch even the smallest change exceeds chance. Automation, blanks and the branches must move this far."""
LEAST_FACTOR = 1.25
"""A label's share must move by this factor, and by a quarter of `LEAST_SHIFT`."""
MOST_NAMED = 5

Facts = Mapping[str, Any]
Finding = dict[str, Any]


def findings_of(new: Facts, old: Facts | None) -> Iterator[Finding]:
    rows = new["rows"]
    if not rows:
        return
    old = old if old and old["rows"] else None
    problems = {
        "blank": ("have no text that the model can read", "Check the export, and --text-column."),
        "out_of_scope": (
            f"are {FOREIGN}",
            "More answers than promised may be wrong in this file. Label some of it with `hidec review`.",
        ),
    }
    for kind, (problem, remedy) in problems.items():
        share = new[kind] / rows
        is_many = share >= MANY and binomial_tail(rows - new[kind], rows, 1 - FOREIGN_SHARE) < CHANCE
        usual = f", against {FOREIGN_SHARE:.0%} normally" if kind == "out_of_scope" else ""
        if old:  # What was usual then is no news, unless it is most of the file.
            is_many = _has_risen(old[kind], old["rows"], new[kind], rows) or (is_many and share > 0.9)
            usual = f", against {old[kind] / old['rows']:.0%} earlier"
        if is_many:
            yield {"kind": kind, "message": f"{share:.0%} of the rows {problem}{usual}. {remedy}"}
    if not old:
        return
    if new["automate"] and _has_risen(new["auto"], rows, old["auto"], old["rows"]):
        message = f"The share of automated rows fell from {old['automated']:.0%} to {new['automated']:.0%}."
        yield {"kind": "automation", "message": f"{message} Check whether the texts have changed."}
    if moved := _moved_labels(new, old):
        named = "; ".join(f"{own['label']} from {own['old']:.1%} to {own['new']:.1%}" for own in moved[:MOST_NAMED])
        message = f"The labels' shares have moved: {named}. Check that the file is whole, and the usual one."
        yield {"kind": "moved_shares", "message": message, "labels": moved}


def _has_risen(before: int, rows_before: int, after: int, rows_after: int) -> bool:
    is_large = after / rows_after - before / rows_before >= LEAST_SHIFT
    return is_large and bool(_p_values(np.array(before), rows_before, np.array(after), rows_after) < CHANCE)


def _p_values(old: Ints, old_rows: int, new: Ints, new_rows: int) -> Floats:
    """Fisher's exact test, for a change in either direction."""
    from scipy.stats import hypergeom  # It is slow to import.

    chance = hypergeom(old_rows + new_rows, old + new, new_rows)
    return 2 * np.minimum(chance.cdf(new), chance.sf(new - 1))


def _moved_labels(new: Facts, old: Facts) -> list[Finding]:
    """The largest move first. In a small batch the branches may differ as a whole, though none does by itself."""
    labels = old["labels"] | new["labels"]
    if not labels:
        return []
    before, after = (np.array([own["labels"].get(id_, {}).get("rows", 0) for id_ in labels]) for own in (old, new))
    old_shares, new_shares = before / old["rows"], after / new["rows"]
    shifts = np.abs(new_shares - old_shares)
    is_large = shifts >= np.maximum(LEAST_SHIFT / 4, (LEAST_FACTOR - 1) * np.minimum(old_shares, new_shares))
    moved = is_large.nonzero()[0]
    moved = moved[_p_values(before[moved], old["rows"], after[moved], new["rows"]) < CHANCE / len(labels)]
    if not len(moved) and _branches_differ(new["branches"], old["branches"]):
        moved = np.argsort(-shifts, kind="stable")[:MOST_NAMED]
    ids = list(labels)
    return [
        {"id": ids[at], "label": labels[ids[at]]["label"], "old": old_shares[at].item(), "new": new_shares[at].item()}
        for at in sorted(moved.tolist(), key=lambda at: -shifts[at])
    ]


def _branches_differ(new: Mapping[str, int], old: Mapping[str, int]) -> bool:
    """A permutation test of the chi-square statistic."""
    before, after = (np.array([own.get(id_, 0) for id_ in {**old, **new}], np.int64) for own in (old, new))
    if not (before.any() and after.any()) or np.abs(after / after.sum() - before / before.sum()).max() < LEAST_SHIFT:
        return False
    both = before + after
    draws = np.random.default_rng(0).multivariate_hypergeometric(both, after.sum(), round(1 / CHANCE))
    expected = both * after.sum() / both.sum()
    distances = ((np.vstack([after, draws]) - expected) ** 2 / both).sum(1)
    return bool(distances[0] > distances[1:].max() + 1e-9)
