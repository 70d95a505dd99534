"""Recursive hierarchy decoding: all texts' paths grow by one level per step. Only numpy is needed."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, ranks
from constrained_generation.taxonomy import Taxonomy

from .decisions import Paths


class Level(NamedTuple):
    """The paths of one length that the search keeps, sorted by row."""

    rows: Ints
    nodes: Ints
    parents: Ints
    """Positions in the level before."""
    accepted: Bools
    """Whether the paper's rule takes every step of the path."""
    inner: Ints
    """The positions of the paths to expand: those that do not end at a leaf."""


Step = Callable[[Level, Ints, Ints], tuple[Floats, Floats]]
"""(level, each candidate's position in `level.inner`, the candidates) -> (their logits, the logits of `[END]`)."""


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -logits))


def search(
    taxonomy: Taxonomy,
    size: int,
    step: Step,
    *,
    single_path: bool,
    beam_size: int,
    threshold: float,
    paper_rule: bool = False,
) -> Paths:
    """Score the likeliest paths of `size` texts.

    At each level a text keeps `beam_size` inner nodes and as many leaves. With `paper_rule` it keeps only the
    children whose conditional probability reaches 0.5, or for single-path data the likeliest. On multi-path data,
    cutting a path that reaches `threshold` loses an answer, and gives a warning.
    """
    everyone = np.arange(size)
    level = Level(everyone, np.full(size, taxonomy.root), np.full(size, -1), np.ones(size, bool), everyone)
    scores, parents, start, found, cut = np.ones(size), level.parents, 0, [], False
    while len(level.rows):
        endings = scores.copy()
        found.append((level.rows, level.nodes, parents, scores, endings))
        if not len(level.inner):
            break
        owners, children = taxonomy.children_of(level.nodes[level.inner])
        child_logits, end_logits = (logits.astype(np.float64) for logits in step(level, owners, children))
        go, stop, goes, stops = (_softmax if single_path else _sigmoids)(owners, child_logits, end_logits)
        endings[level.inner] *= stop * stops if paper_rule and single_path else stop

        sources = level.inner[owners]
        rows, scores, accepted = level.rows[sources], scores[sources] * go, level.accepted[sources] & goes
        keep = (accepted if paper_rule else np.ones_like(accepted)).nonzero()[0]
        in_beam = ranks(2 * rows[keep] + taxonomy.is_leaf[children[keep]], scores[keep]) < beam_size
        cut |= not single_path and bool((scores[keep[~in_beam]] >= threshold).any())
        keep = keep[in_beam]

        scores, parents, start = scores[keep], start + sources[keep], start + len(level.rows)
        inner = (~taxonomy.is_leaf[children[keep]]).nonzero()[0]
        level = Level(rows[keep], children[keep], sources[keep], accepted[keep], inner)
    if cut:
        warnings.warn(
            f"Some texts have more than {beam_size} answers at one level, and only the best are kept. "
            "Raise the config's beam_size to get them all.",
            stacklevel=2,
        )
    return Paths(size, *(np.concatenate(arrays) for arrays in zip(*found, strict=True)))


def _sigmoids(owners: Ints, child_logits: Floats, end_logits: Floats) -> tuple[Floats, Floats, Bools, Bools]:
    """The conditional probabilities of the children and of `[END]`, and which of each the paper's rule takes."""
    return sigmoid(child_logits), sigmoid(end_logits), child_logits >= 0, end_logits >= 0


def _softmax(owners: Ints, child_logits: Floats, end_logits: Floats) -> tuple[Floats, Floats, Bools, Bools]:
    """As `_sigmoids`, where a node's children and its `[END]` exclude each other."""
    best = end_logits.copy()
    np.maximum.at(best, owners, child_logits)
    go, stop = np.exp(child_logits - best[owners]), np.exp(end_logits - best)
    totals = np.bincount(owners, go, len(stop)) + stop
    stops = end_logits == best
    return go / totals[owners], stop / totals, (child_logits == best[owners]) & ~stops[owners], stops
