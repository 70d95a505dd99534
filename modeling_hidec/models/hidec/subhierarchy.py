"""HiDEC's sub-hierarchies, their parse-tree sequences and their attention masks. Only numpy is needed."""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets, pad_rows, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy

OPEN, CLOSE, END = 1, 2, 3
"""A node's token is its number. These three tokens come after the root's: `taxonomy.root + OPEN`."""
MARKERS = ("[ROOT]", "(", ")", "[END]")
MAX_ROUTES = 4
"""In a graph, training follows at most this many routes of one length to a node; their number can explode."""
PAIRS_AT_ONCE = 2048


class SubHierarchy(NamedTuple):
    """The paths of a batch of texts, each after its parent. The first are the texts' empty paths, at the root."""

    rows: Ints
    nodes: Ints
    parents: Ints
    """The position of the path that is one node shorter, or -1 at the root."""
    levels: Ints

    def extend(self, parents: Ints, nodes: Ints) -> "SubHierarchy":
        """With one more path for each of `nodes`, below the paths at `parents`."""
        added = (self.rows[parents], nodes, parents, self.levels[parents] + 1)
        return SubHierarchy(*(np.concatenate(pair) for pair in zip(self, added, strict=True)))

    def tips(self) -> Ints:
        """The positions of the paths that no other continues."""
        return np.setdiff1d(np.arange(len(self.rows)), self.parents)

    def with_ends(self, taxonomy: Taxonomy) -> "SubHierarchy":
        """With `[END]` below each assigned label, and below the root of a text that has none."""
        tips = self.tips()
        return self.extend(tips, np.full(len(tips), taxonomy.root + END))


class Targets(NamedTuple):
    """What the decoder is asked under teacher forcing."""

    inner: Ints
    """The positions of the paths that do not end at a leaf."""
    rows: Ints
    """The text of each of these."""
    owners: Ints
    """For each candidate, its parent's position in `inner`."""
    children: Ints
    is_gold: Bools
    stops: Bools
    """For each of `inner`, whether `[END]` is right."""


class TokenSequence(NamedTuple):
    """The sub-hierarchy sequences of a batch, one after another."""

    rows: Ints
    tokens: Ints
    levels: Ints
    visible: Bools
    """`[tokens, longest sequence]`: which places of its own row's sequence each token attends to."""
    anchors: Ints
    """For each path, the position of its node's own token, or -1 if it was left out."""


def own_tokens(taxonomy: Taxonomy, nodes: Ints) -> Ints:
    """`[nodes, 3]`: `(`, the node and `)`."""
    return np.array([[taxonomy.root + OPEN, node, taxonomy.root + CLOSE] for node in nodes.tolist()])


def label_terms(
    taxonomy: Taxonomy, pooled_text: bool, nodes: Ints, owners: Ints, children: Ints
) -> tuple[Ints, Ints, Ints]:
    """The products that add up to the logits of `children` and of each node's `[END]`: (query, logit, token).

    With `pooled_text`, `[END]` also has the node's own vector: to stop is to fit the node better than a child.
    """
    own = np.arange(len(nodes))
    terms = [(owners, np.arange(len(children)), children), (own, len(children) + own, 0 * own + taxonomy.root + END)]
    queries, logits, tokens = zip(*terms, *[(own, len(children) + own, nodes)] * pooled_text, strict=True)
    return np.concatenate(queries), np.concatenate(logits), np.concatenate(tokens)


def label_logits(
    taxonomy: Taxonomy,
    pooled_text: bool,
    labels: Floats,
    biases: Floats | None,
    queries: Floats,
    nodes: Ints,
    owners: Ints,
    children: Ints,
) -> Floats:
    """The model's `score_children`, for its two label tables as arrays."""
    asked, sums, vectors = label_terms(taxonomy, pooled_text, nodes, owners, children)
    pieces = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(asked), PAIRS_AT_ONCE))
    products = [np.einsum("ij,ij->i", queries[asked[at]], labels[vectors[at]]) for at in pieces]
    logits = np.bincount(sums, np.concatenate(products)).astype(np.float64, copy=False)
    return logits if biases is None else logits + np.concatenate([biases[children, 0], biases[nodes, 1]])


def roots(taxonomy: Taxonomy, size: int) -> SubHierarchy:
    return SubHierarchy(np.arange(size), np.full(size, taxonomy.root), np.full(size, -1), np.zeros(size, np.int64))


def unfold(taxonomy: Taxonomy, labels: NodeSets, one_route: bool) -> tuple[SubHierarchy, Targets]:
    """The paths from the root to each text's labels, and the choices along them."""
    gold = labels.deepest(taxonomy).with_ancestors(taxonomy, one_route)
    tree = roots(taxonomy, labels.size)
    inner, asked, steps = np.arange(labels.size), 0, []
    while len(inner):
        owners, children = taxonomy.children_of(tree.nodes[inner])
        sources = inner[owners]
        is_gold = gold.contains(tree.rows[sources], children)
        if one_route:
            is_gold &= taxonomy.first_parents[children] == tree.nodes[sources]
        stops = np.bincount(owners, is_gold, len(inner)) == 0
        steps.append((inner, tree.rows[inner], asked + owners, children, is_gold, stops))
        asked += len(inner)

        sources, children = sources[is_gold], children[is_gold]
        followed = ranks(pair_keys(tree.rows[sources], children)) < MAX_ROUTES
        inner = len(tree.rows) + (~taxonomy.is_leaf[children[followed]]).nonzero()[0]
        tree = tree.extend(sources[followed], children[followed])
    return tree, Targets(*(np.concatenate(arrays) for arrays in zip(*steps, strict=True)))


def to_sequence(
    taxonomy: Taxonomy, tree: SubHierarchy, shown: Bools | None = None, included: Ints | None = None
) -> TokenSequence:
    """Write each path as `(`, its node, the paths below it, `)`.

    A path's three tokens attend to each other and to those of its ancestors.

    Args:
        shown: For the ablation without the mask: the paths that every token at their level or deeper sees too.
        included: The positions of the paths to write, which must hold their own ancestors. By default all.
    """
    count = len(tree.rows)
    chains = np.full((count, tree.levels.max() + 1), -1)  # Each path's ancestor at each level, itself included.
    for level in range(chains.shape[1]):
        here = (tree.levels == level).nonzero()[0]
        chains[here, :level] = chains[tree.parents[here], :level]
        chains[here, level] = here

    paths = np.arange(count) if included is None else included
    owners, parts = np.repeat(paths, 3), np.tile([0, 1, 2], len(paths))
    keys = np.where((parts == 2)[:, None] & (chains[owners] < 0), count, chains[owners])  # `)` follows the subtree.
    order = np.lexsort(keys.T[::-1])
    owners, parts = owners[order], parts[order]
    rows, levels = tree.rows[owners], tree.levels[owners]

    others = pad_rows(int(rows.max()) + 1, rows, owners, -1)[rows]
    visible = np.take_along_axis(chains[owners], tree.levels[others], axis=1) == others
    if shown is not None:
        visible |= (shown & (tree.nodes != taxonomy.root + END))[others] & (tree.levels[others] <= levels[:, None])
    anchors = np.full(count, -1)
    anchors[owners[parts == 1]] = (parts == 1).nonzero()[0]
    tokens = np.choose(parts, [taxonomy.root + OPEN, tree.nodes[owners], taxonomy.root + CLOSE])
    return TokenSequence(rows, tokens, levels, visible & (others >= 0), anchors)


def spell(taxonomy: Taxonomy, sequence: TokenSequence) -> list[list[str]]:
    """Each text's sequence as names and markers."""
    spelled: list[list[str]] = [[] for _ in range(sequence.rows.max() + 1)]
    for row, token in zip(sequence.rows.tolist(), sequence.tokens.tolist(), strict=True):
        spelled[row].append(taxonomy.names[token] if token < taxonomy.root else MARKERS[token - taxonomy.root])
    return spelled
