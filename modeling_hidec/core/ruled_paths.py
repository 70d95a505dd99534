"""What the user's rules do to a text's paths. They become ordinary `Paths`, on which any decision can be made."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.decisions import BY_RULE, KNOWN, Rule
from modeling_hidec.core.known import with_known
from modeling_hidec.core.limits import Scope
from modeling_hidec.core.paths import BY_CORRECTION, BY_PERSON, NO_PARENT, Paths, join_batches
from modeling_hidec.core.rule_table import Hit

PathsOf = Callable[[list[str], list[Rule]], list[Paths]]


def are_fixed(hits: Sequence[Hit | None]) -> Bools:
    return np.array([hit is not None and hit.is_fixed for hit in hits], bool)


def are_narrowed(hits: Sequence[Hit | None]) -> Bools:
    return np.array([bool(hit and hit.nodes and not hit.is_fixed) for hit in hits], bool)


def ruled_paths(
    search: PathsOf, texts: Sequence[str], rules: Sequence[Rule], hits: Sequence[Hit | None], taxonomy: Taxonomy
) -> list[Paths]:
    """The paths under each of `rules`. A fixed label is a person's answer, so the model is not asked for it."""
    is_fixed = are_fixed(hits)
    is_narrowed = are_narrowed(hits)
    nodes = [hit.nodes if hit else () for hit in hits]
    parts: list[tuple[Ints, list[Paths]]] = []
    if len(free := (~is_fixed & ~is_narrowed).nonzero()[0]):
        parts.append((free, search([texts[row] for row in free.tolist()], [rule.for_rows(free) for rule in rules])))
    is_lone = np.array([len(own) == 1 for own in nodes])  # Their search is quicker, so they have their own.
    for rows in filter(len, ((is_narrowed & are_alike).nonzero()[0] for are_alike in (is_lone, ~is_lone))):
        tops = NodeSets.from_lists([_at_cut(taxonomy, nodes[row], rules[0].max_depth) for row in rows])
        scoped = [_narrowed(rule.for_rows(rows), taxonomy, tops) for rule in rules]
        found = search([texts[row] for row in rows], scoped)
        parts.append((rows, [_given(paths, tops, taxonomy, rules[0].single_path) for paths in found]))

    nothing = np.zeros(0, np.int64)
    parts = parts or [(nothing, [Paths(0, nothing, nothing, nothing, np.zeros(0), np.zeros(0))] * len(rules))]
    fixed = NodeSets.from_lists([own if is_given else () for own, is_given in zip(nodes, is_fixed, strict=True)])
    joined = (join_batches(len(texts), [(rows, found[at]) for rows, found in parts]) for at in range(len(rules)))
    return [with_known(paths, rule, taxonomy, fixed) for paths, rule in zip(joined, rules, strict=True)]


def _at_cut(taxonomy: Taxonomy, nodes: Sequence[int], max_depth: int | None) -> Sequence[int]:
    return nodes if max_depth is None else [taxonomy.route(node)[:max_depth][-1] for node in nodes]


def _narrowed(rule: Rule, taxonomy: Taxonomy, tops: NodeSets) -> Rule:
    """With `tops` as one more `allow`, and a lone one as the `start` of a text that has none."""
    no_nodes = NodeSets.from_lists([[]] * tops.size)
    scope = rule.scope or Scope(taxonomy, np.full(tops.size, taxonomy.root), no_nodes, [])
    is_lone = (tops.counts() == 1) & (scope.starts == taxonomy.root)
    starts = np.where(is_lone, tops.nodes[tops.rows.searchsorted(np.arange(tops.size))], scope.starts)
    floor = rule.floor if is_lone.all() else 0.0  # Without a start, all that is allowed may score very low.
    return replace(rule, scope=scope._replace(starts=starts, allowed=[*scope.allowed, tops]), floor=floor)


def _given(paths: Paths, tops: NodeSets, taxonomy: Taxonomy, single_path: bool) -> Paths:
    """The probabilities, given that each text lies at or below one of its `tops`.

    Where a text may have several labels, that makes the likeliest of its tops certain. A person's answers keep theirs.
    """
    scope = Scope(taxonomy, np.full(tops.size, taxonomy.root), NodeSets.from_lists([[]] * tops.size), [tops])
    is_inside = scope.answerable(paths.rows, paths.nodes)
    stays = paths.is_by(BY_PERSON) | paths.is_by(BY_CORRECTION)
    is_top = is_inside & ~is_inside[paths.parents] & (paths.parents != NO_PARENT) & ~stays
    combine = np.add if single_path else np.maximum
    totals = np.full(paths.size, np.finfo(float).tiny)
    combine.at(totals, paths.rows[is_top], paths.scores[is_top])

    def share(values: Floats) -> Floats:
        return np.where(stays, values, is_inside * values.clip(0, totals[paths.rows]) / totals[paths.rows])

    scores = share(paths.scores)
    above, shares = paths.parents[is_top], scores[is_top]
    while len(above):
        combine.at(scores, above, shares)
        goes_on = paths.parents[above] != NO_PARENT
        above, shares = paths.parents[above[goes_on]], shares[goes_on]
    ceilings = np.ones(paths.size)  # The model's labels are listed after a person's.
    ceilings[paths.rows[stays]] = paths.scores[stays]
    return paths._replace(scores=scores.clip(max=1), endings=share(paths.endings).clip(max=ceilings[paths.rows]))


def with_rule(verdict: Verdict, hit: Hit | None) -> Verdict:
    """Names the rule in the verdict and its answers. A known answer within a rule's branches keeps its source."""
    if hit is None:
        return verdict
    is_by_rule = hit.is_fixed or (hit.nodes and verdict.source != KNOWN)
    for answer in (*verdict.answers, *verdict.suggestions):
        answer["rule"] = hit.row
        if is_by_rule:
            answer["source"] = BY_RULE
    familiarity = None if hit.is_fixed else verdict.familiarity
    return verdict._replace(source=BY_RULE if is_by_rule else verdict.source, rule=hit.row, familiarity=familiarity)
