"""The three forms in which a language model may spell its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Ints, spans
from constrained_generation.errors import HidecError
from constrained_generation.grammars.grammar import DEAD, DONE, Grammar, State
from constrained_generation.grammars.token_trie import NO_EDGE, TOKEN_BITS
from constrained_generation.grammars.vocabulary import DOWN, END, NEXT, POP, Vocabulary, Words
from constrained_generation.labels.taxonomy import Taxonomy


class TextGrammar(Grammar):
    """What the forms share: a vocabulary of words, and reading them back from tokens."""

    def __init__(
        self,
        taxonomy: Taxonomy,
        tokenizer: Any,
        eos: int,
        leaves_only: bool,
        max_paths: int | None,
    ) -> None:
        super().__init__(taxonomy, eos, preamble=frozenset(tokenizer.all_special_ids) - {eos})
        self.leaves_only = leaves_only
        self.may_end = taxonomy.is_leaf[:-1] if leaves_only else np.ones(len(taxonomy), bool)
        """`[nodes]`: whether a path may end at each node."""
        self.max_paths = min(max_paths or len(taxonomy), int(self.may_end.sum()))
        parents, children = taxonomy.children_of(np.arange(len(taxonomy) + 1))
        self.vocabulary = Vocabulary(taxonomy, tokenizer, eos, self.words(parents, children))
        self.trie = self.vocabulary.trie
        self.prepare()

    def prepare(self) -> None:
        """Set `start`, and whatever else the form needs of the trie."""
        raise NotImplementedError

    def words(self, parents: Ints, children: Ints) -> list[Words]:
        """The form's words, given the taxonomy's links as two `[links]` arrays."""
        may_end = self.may_end[children]
        is_inner = ~self.taxonomy.is_leaf[children]
        return [
            Words.with_action(parents[may_end], children[may_end], END),
            Words.with_action(parents[is_inner], children[is_inner], DOWN),
        ]

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        routes: list[list[int]] = []
        route: list[int] = []
        place = self.vocabulary.start_group
        just_descended = False
        for token in tokens:
            target = int(self.trie.targets[self.trie.edge(place, token)])
            if target >= 0:
                place = target
                continue
            node, action = self._word_at(target)
            if node == POP:
                if just_descended and self.may_end[route[-1]]:
                    routes.append(route)
                route = route[:-1]
            elif action == DOWN:
                route = [*route, node]
            else:
                routes.append([*route, node])
                route = []
            place = self._group_after(route)
            just_descended = node != POP
        return routes

    def _word_at(self, target: int) -> tuple[int, int]:
        """The node and the action of the word that a negative target of the trie stands for."""
        word = ~target
        return int(self.vocabulary.nodes[word]), int(self.vocabulary.actions[word])

    def _group_after(self, route: Sequence[int]) -> int:
        """The group of the words that may continue `route`."""
        return route[-1] if route else self.taxonomy.root


class PathGrammar(TextGrammar):
    """`A > B > C`. A state is a place in the trie, so a few array operations move a whole batch."""

    def prepare(self) -> None:
        trie = self.trie
        self.start = self.vocabulary.start_group

        state_after_word = np.where(self.vocabulary.actions == DOWN, self.vocabulary.nodes, DONE)
        ends_word = trie.targets < 0
        self._state_after_edge = trie.targets.copy()
        self._state_after_edge[ends_word] = state_after_word[~trie.targets[ends_word]]

        # A state allows `_tokens[_starts[state] : _ends[state]]`. DEAD and DONE are negative, so
        # they index two entries appended for them, which both allow only the end of the sequence.
        eos_position = len(trie.tokens)
        self._tokens = np.append(trie.tokens, self.eos)
        self._starts = np.append(trie.offsets[:-1], [eos_position, eos_position])
        self._ends = np.append(trie.offsets[1:], [eos_position + 1, eos_position + 1])

    def options(self, state: int) -> Ints:
        return self._tokens[self._starts[state] : self._ends[state]]

    def follow(self, state: int, token: int) -> int:
        edge = self.trie.edge(state, token)
        return DEAD if edge == NO_EDGE else int(self._state_after_edge[edge])

    def advance(self, states: list[int], tokens: Ints) -> list[int]:
        keys = (np.array(states) << TOKEN_BITS) | tokens
        edges = self.trie.keys[:-1].searchsorted(keys)  # Without the last key, all are in range.
        next_states = self._state_after_edge[edges].tolist()
        rows_without_edge = (self.trie.keys[edges] != keys).nonzero()[0]
        for row in rows_without_edge.tolist():
            state = states[row]
            next_states[row] = state if state < 0 else self.step(state, int(tokens[row]))
        return next_states

    def allowed(self, states: list[int]) -> tuple[Ints, Ints]:
        places = np.array(states)
        rows, edges = spans(self._starts[places], self._ends[places])
        return rows, self._tokens[edges]


@dataclass(frozen=True, eq=False)
class Walk:
    """The state of a form that must remember what it has written."""

    place: int
    """The place in the trie."""
    edges: Ints
    """The sorted edges of those words of the current group that may be written."""
    route: tuple[int, ...] = ()
    """The nodes from the top level down to the current one."""
    written: frozenset[int] = frozenset()
    """The nodes that may not come again."""
    exhausted: frozenset[int] = frozenset()
    """In `paths`: the inner nodes below which nothing is left to write."""
    closed_paths: int = 0
    """In `depth_first`: how many paths a POP has ended."""
    just_descended: bool = False
    """In `depth_first`: the last word was a name, so one more path is open."""


class RememberingGrammar(TextGrammar):
    """A form whose next words depend on the earlier ones.

    A subclass gives `may_write` and `after`.
    """

    def prepare(self) -> None:
        nothing_written = Walk(place=0, edges=np.empty(0, np.int64))
        self.start = self._enter(self.vocabulary.start_group, nothing_written)

    def may_write(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        """Which words of the current group may come next. All three arrays are `[words]`."""
        raise NotImplementedError

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        """What the walk remembers after one more word. `_enter` then sets its place and edges."""
        raise NotImplementedError

    def options(self, state: Walk) -> Ints:
        edge_range = self.trie.offsets[state.place : state.place + 2]
        start, end = state.edges.searchsorted(edge_range)
        return self.trie.tokens[state.edges[start:end]]

    def follow(self, state: Walk, token: int) -> State:
        edge = self.trie.edge(state.place, token)
        position = state.edges[:-1].searchsorted(edge)  # Without the last edge, it is in range.
        if state.edges[position] != edge:
            return DEAD
        target = int(self.trie.targets[edge])
        if target >= 0:
            return replace(state, place=target)
        node, action = self._word_at(target)
        if action == END:
            return DONE
        walk = self.after(state, node, action)
        return self._enter(self._group_after(walk.route), walk)

    def _enter(self, group: int, walk: Walk) -> Walk:
        """Move to the root of a group's trie."""
        words = self.vocabulary.words_of(group)
        is_allowed = self.may_write(walk, self.vocabulary.nodes[words], self.vocabulary.actions[words])
        return replace(walk, place=group, edges=self.trie.edges_of(words[is_allowed]))

    def _children(self, node: int) -> list[int]:
        _, children = self.taxonomy.children_of(np.array([node]))
        return children.tolist()


class PathsGrammar(RememberingGrammar):
    """`A > B | C > D`: no two paths end at the same node."""

    def words(self, parents: Ints, children: Ints) -> list[Words]:
        may_end = self.may_end[children]
        before_next_path = Words.with_action(parents[may_end], children[may_end], NEXT)
        return [*super().words(parents, children), before_next_path]

    def may_write(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        is_exhausted = np.isin(nodes, list(walk.exhausted))
        is_written = np.isin(nodes, list(walk.written))
        is_allowed = ~np.where(actions == DOWN, is_exhausted, is_written)
        is_last_path = len(walk.written) + 1 >= self.max_paths
        if is_last_path:
            is_allowed &= actions != NEXT
        return is_allowed

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        if action == DOWN:
            return replace(walk, route=(*walk.route, node))
        written = walk.written | {node}
        exhausted = set(walk.exhausted)

        def is_used_up(child: int) -> bool:
            may_end_here = child not in written and self.may_end[child]
            may_end_below = child not in exhausted and not self.taxonomy.is_leaf[child]
            return not (may_end_here or may_end_below)

        # The node's ancestors are exhausted once all their children are used up.
        stack = [node]
        while stack:
            _, parents = self.taxonomy.parents_of(np.array([stack.pop()]))
            for parent in parents.tolist():
                if parent not in exhausted and all(map(is_used_up, self._children(parent))):
                    exhausted.add(parent)
                    stack.append(parent)
        return replace(walk, route=(), written=written, exhausted=frozenset(exhausted))


class DepthFirstGrammar(RememberingGrammar):
    """`A > B > POP > C > POP > POP`: Seq2Tree's sequence, spelled out. No node comes twice."""

    def words(self, parents: Ints, children: Ints) -> list[Words]:
        nodes = np.arange(len(self.taxonomy))
        top_level = self.taxonomy.layers[0]
        return [
            Words.with_action(nodes, np.full(len(nodes), POP), DOWN),
            Words.with_action(top_level, np.full(len(top_level), POP), END),
            Words.with_action(parents, children, DOWN),
        ]

    def may_write(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        is_pop = nodes == POP
        may_enter = np.zeros(len(nodes), bool)
        if walk.just_descended or self._path_count(walk) < self.max_paths:
            may_enter = ~is_pop & ~np.isin(nodes, list(walk.written))
        if self.leaves_only and walk.just_descended and may_enter.any():
            return may_enter  # A POP would end the path above a leaf.
        if len(walk.route) == 1 and self._must_end_at_root(walk):
            return may_enter | (is_pop & (actions == END))
        return may_enter | is_pop

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        if node == POP:
            closed_paths = self._path_count(walk)
            return replace(
                walk,
                route=walk.route[:-1],
                closed_paths=closed_paths,
                just_descended=False,
            )
        return replace(
            walk,
            route=(*walk.route, node),
            written=walk.written | {node},
            just_descended=True,
        )

    def _path_count(self, walk: Walk) -> int:
        """The paths so far, with the open one."""
        return walk.closed_paths + 1 if walk.just_descended else walk.closed_paths

    def _must_end_at_root(self, walk: Walk) -> bool:
        """Whether no further top-level node may come."""
        if self._path_count(walk) >= self.max_paths:
            return True
        return walk.written.issuperset(self._children(self.taxonomy.root))


FORMS = {"path": PathGrammar, "paths": PathsGrammar, "depth_first": DepthFirstGrammar}


def build_grammar(
    taxonomy: Taxonomy,
    tokenizer: Any,
    form: str,
    leaves_only: bool,
    max_paths: int | None,
    eos_token_id: int | None,
) -> TextGrammar:
    """Check the options of `TaxonomyLogitsProcessor`, and build the grammar of that form."""
    eos = tokenizer.eos_token_id if eos_token_id is None else eos_token_id
    if not isinstance(eos, int):
        raise HidecError(f"Expected one end-of-sequence token but found {eos!r}. Give it as eos_token_id.")
    if form not in FORMS:
        raise HidecError(f"form must be one of {', '.join(FORMS)}, not {form!r}.")
    if max_paths is not None and max_paths < 1:
        raise HidecError(f"max_paths must be 1 or more, not {max_paths}.")
    return FORMS[form](taxonomy, tokenizer, eos, leaves_only, max_paths)
