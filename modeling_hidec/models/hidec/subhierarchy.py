"""HiDEC's sub-hierarchies, their parse-tree sequences and their attention masks. Only numpy is needed."""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets, pad_rows, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy

# A node's token is its number. The other tokens follow the root's, so `(` is `taxonomy.root + OPEN`.
OPEN = 1
CLOSE = 2
END = 3
MARKERS = ("[ROOT]", "(", ")", "[END]")
"""How the root's token and those after it are spelled."""

MAX_ROUTES = 4
"""In a graph, training follows at most this many routes of one length to a node; their number can explode."""
NO_PATH = -1
"""Stands where a path's position is expected and there is no such path."""

# The columns of the label biases: a node's bias as a child, and that of `[END]` under it.
CHILD_BIAS = 0
END_BIAS = 1

# The three tokens of a path.
OPENING_PART = 0
NODE_PART = 1
CLOSING_PART = 2
PARTS = (OPENING_PART, NODE_PART, CLOSING_PART)


class SubHierarchy(NamedTuple):
    """The paths of a batch of texts, with one item per path in each array.

    The texts' empty paths, at the root, come first. Every other path comes after its parent.
    """

    rows: Ints
    nodes: Ints
    parents: Ints
    """The position of the path that is one node shorter, or `NO_PATH` at the root."""
    levels: Ints

    def extend(self, parents: Ints, nodes: Ints) -> "SubHierarchy":
        """With one more path for each of `nodes`, below the paths at the positions `parents`."""
        return SubHierarchy(
            rows=np.concatenate([self.rows, self.rows[parents]]),
            nodes=np.concatenate([self.nodes, nodes]),
            parents=np.concatenate([self.parents, parents]),
            levels=np.concatenate([self.levels, self.levels[parents] + 1]),
        )

    def tips(self) -> Ints:
        """The positions of the paths that no other continues."""
        return np.setdiff1d(np.arange(len(self.rows)), self.parents)

    def with_ends(self, taxonomy: Taxonomy) -> "SubHierarchy":
        """With `[END]` below each assigned label, and below the root of a text that has none."""
        tips = self.tips()
        return self.extend(tips, np.full(len(tips), taxonomy.root + END))


class Targets(NamedTuple):
    """The choices that the decoder is asked to make under teacher forcing, and the right ones."""

    inner: Ints
    """`[inner]`: the positions of the paths that do not end at a leaf."""
    rows: Ints
    """`[inner]`: the text of each."""
    owners: Ints
    """`[children]`: each child's parent, as a position in `inner`."""
    children: Ints
    """`[children]`: all children of the inner paths' nodes."""
    is_gold: Bools
    """`[children]`: whether each is on the way to a label."""
    stops: Bools
    """`[inner]`: whether `[END]` is right."""

    def groups(self) -> Ints:
        """For the children and then for each `[END]`, the position in `inner` of the path that chooses."""
        return np.concatenate([self.owners, np.arange(len(self.inner))])

    def probabilities(self, single_path: bool) -> Floats:
        """The right ones, in the order of `groups`. Single-path data may hold a few rows with several labels."""
        gold = np.concatenate([self.is_gold, self.stops])
        if single_path:
            groups = self.groups()
            return (gold / np.bincount(groups, gold)[groups]).astype(np.float32)
        return gold.astype(np.float32)


class TokenSequence(NamedTuple):
    """The sub-hierarchy sequences of a batch, one after another. The first three arrays are `[tokens]`."""

    rows: Ints
    tokens: Ints
    levels: Ints
    visible: Bools
    """`[tokens, longest sequence]`: which places of its own text's sequence each token attends to."""
    anchors: Ints
    """`[paths]`: the position of each path's node token, or -1 if the path was left out."""


class LabelTerms(NamedTuple):
    """Dot products of a query and a token's embedding, which add up to logits. Each array is `[terms]`."""

    queries: Ints
    logits: Ints
    """The position of the logit that the product is added to."""
    tokens: Ints


def own_tokens(taxonomy: Taxonomy, nodes: Ints) -> Ints:
    """`[nodes, 3]`: `(`, the node and `)`."""
    return np.array([[taxonomy.root + OPEN, node, taxonomy.root + CLOSE] for node in nodes.tolist()])


def label_terms(taxonomy: Taxonomy, pooled_text: bool, nodes: Ints, owners: Ints, children: Ints) -> LabelTerms:
    """The terms of the logits of `children`, and then of `[END]` under each of `nodes`.

    Each of `nodes` has one query, and `owners` has each child's parent as a position in `nodes`. With
    `pooled_text`, `[END]` also gets the node's own embedding: a path stops if the node fits better than a child.
    """
    node_queries = np.arange(len(nodes))
    end_logits = len(children) + node_queries
    terms = [
        LabelTerms(owners, np.arange(len(children)), children),
        LabelTerms(node_queries, end_logits, np.full(len(nodes), taxonomy.root + END)),
    ]
    if pooled_text:
        terms.append(LabelTerms(node_queries, end_logits, nodes))
    return LabelTerms._make(map(np.concatenate, zip(*terms, strict=True)))


def roots(taxonomy: Taxonomy, size: int) -> SubHierarchy:
    """The empty paths of `size` texts."""
    return SubHierarchy(
        rows=np.arange(size),
        nodes=np.full(size, taxonomy.root),
        parents=np.full(size, NO_PATH),
        levels=np.zeros(size, np.int64),
    )


def unfold(taxonomy: Taxonomy, labels: NodeSets, one_route: bool) -> tuple[SubHierarchy, Targets]:
    """The paths from the root to each text's labels, and the choices along them.

    With `one_route`, a node in a graph is reached only by its fixed route.
    """
    gold = labels.deepest(taxonomy).with_ancestors(taxonomy, one_route)
    tree = roots(taxonomy, labels.size)
    inner = np.arange(labels.size)
    inner_above = 0
    by_level = []
    while len(inner):
        owners, children = taxonomy.children_of(tree.nodes[inner])
        parents = inner[owners]
        is_gold = gold.contains(tree.rows[parents], children)
        if one_route:
            is_gold &= taxonomy.first_parents[children] == tree.nodes[parents]
        stops = np.bincount(owners, is_gold, len(inner)) == 0
        by_level.append(Targets(inner, tree.rows[inner], inner_above + owners, children, is_gold, stops))
        inner_above += len(inner)

        followed = is_gold.nonzero()[0]
        route_numbers = ranks(pair_keys(tree.rows[parents[followed]], children[followed]))
        followed = followed[route_numbers < MAX_ROUTES]
        is_inner = ~taxonomy.is_leaf[children[followed]]
        inner = len(tree.rows) + is_inner.nonzero()[0]
        tree = tree.extend(parents[followed], children[followed])
    fields = zip(*by_level, strict=True)
    return tree, Targets._make(np.concatenate(field) for field in fields)


def to_sequence(
    taxonomy: Taxonomy, tree: SubHierarchy, shown: Bools | None = None, included: Ints | None = None
) -> TokenSequence:
    """Write each path as `(`, its node, the paths below it, `)`.

    A path's three tokens attend to each other and to those of its ancestors.

    Args:
        shown: `[paths]`, for the ablation without the mask. Every token at a shown path's level or deeper
            attends to that path too.
        included: The positions of the paths to write, among which must be their ancestors. By default all.
    """
    count = len(tree.rows)
    lineages = _lineages(tree)
    token_paths, parts = _in_reading_order(lineages, np.arange(count) if included is None else included)
    rows = tree.rows[token_paths]
    levels = tree.levels[token_paths]
    tokens = np.choose(parts, [taxonomy.root + OPEN, tree.nodes[token_paths], taxonomy.root + CLOSE])

    # `[tokens, longest sequence]`: the path at each place of the token's own sequence.
    key_paths = pad_rows(int(rows.max()) + 1, rows, token_paths, NO_PATH)[rows]
    key_levels = tree.levels[key_paths]
    visible = np.take_along_axis(lineages[token_paths], key_levels, axis=1) == key_paths
    if shown is not None:
        is_shown = shown & (tree.nodes != taxonomy.root + END)
        visible |= is_shown[key_paths] & (key_levels <= levels[:, None])
    visible &= key_paths != NO_PATH

    node_tokens = (parts == NODE_PART).nonzero()[0]
    anchors = np.full(count, -1)
    anchors[token_paths[node_tokens]] = node_tokens
    return TokenSequence(rows, tokens, levels, visible, anchors)


def spell(taxonomy: Taxonomy, sequence: TokenSequence) -> list[list[str]]:
    """Each text's sequence as names and markers."""
    spelled: list[list[str]] = [[] for _ in range(sequence.rows.max() + 1)]
    for row, token in zip(sequence.rows.tolist(), sequence.tokens.tolist(), strict=True):
        if token < taxonomy.root:
            spelled[row].append(taxonomy.names[token])
        else:
            spelled[row].append(MARKERS[token - taxonomy.root])
    return spelled


def _lineages(tree: SubHierarchy) -> Ints:
    """`[paths, levels]`: the positions of each path's ancestors from the root down, its own, and then `NO_PATH`."""
    level_count = tree.levels.max() + 1
    lineages = np.full((len(tree.rows), level_count), NO_PATH)
    for level in range(level_count):
        paths = (tree.levels == level).nonzero()[0]
        lineages[paths, :level] = lineages[tree.parents[paths], :level]
        lineages[paths, level] = paths
    return lineages


def _in_reading_order(lineages: Ints, paths: Ints) -> tuple[Ints, Ints]:
    """The three tokens of each of `paths` in the order of the sequence: each token's path, and its part of it."""
    token_paths = np.repeat(paths, len(PARTS))
    parts = np.tile(PARTS, len(paths))
    # Sorting by lineage puts a path before its subtree, since `NO_PATH` is below every position.
    # A `)` belongs after the subtree, so its lineage is filled with a number above every position.
    keys = lineages[token_paths]
    is_closing = parts == CLOSING_PART
    keys[is_closing[:, None] & (keys == NO_PATH)] = len(lineages)
    order = np.lexsort(keys.T[::-1])
    return token_paths[order], parts[order]
