"""The three forms in which a language model may spell its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Ints, spans
from constrained_generation.errors import HidecError
from constrained_generation.grammars.grammar import DEAD, DONE, Grammar, State
from constrained_generation.grammars.token_trie import TOKEN_BITS
from constrained_generation.grammars.vocabulary import DOWN, END, NEXT, POP, Vocabulary
from constrained_generation.labels.taxonomy import Taxonomy


class TextGrammar(Grammar):
    def __init__(self, taxonomy: Taxonomy, tokenizer: Any, eos: int, leaves_only: bool, max_paths: int | None) -> None:
        super().__init__(taxonomy, eos, frozenset(tokenizer.all_special_ids) - {eos})
        self.leaves_only = leaves_only
        self.may_end = taxonomy.is_leaf[:-1] if leaves_only else np.ones(len(taxonomy), bool)
        self.max_paths = min(max_paths or len(taxonomy), int(self.may_end.sum()))
        self.vocabulary = Vocabulary(
            taxonomy, tokenizer, eos, self.words(*taxonomy.children_of(np.arange(len(taxonomy) + 1)))
        )
        self.trie = self.vocabulary.trie

    def words(self, parents: Ints, children: Ints) -> list[tuple[Ints, Ints, int]]:
        """The form's words, given the taxonomy's edges."""
        inner, ends = ~self.taxonomy.is_leaf[children], self.may_end[children]
        return [(parents[ends], children[ends], END), (parents[inner], children[inner], DOWN)]

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        found: list[list[int]] = []
        route: list[int] = []
        place, descended = self.vocabulary.first, False
        for token in tokens:
            place = int(self.trie.targets[self.trie.edge(place, token)])
            if place >= 0:
                continue
            node, action = int(self.vocabulary.nodes[-1 - place]), self.vocabulary.actions[-1 - place]
            if node == POP:
                found += [route] if descended and self.may_end[route[-1]] else []
                route = route[:-1]
            elif action == DOWN:
                route = [*route, node]
            else:
                found, route = [*found, [*route, node]], []
            place, descended = route[-1] if route else self.taxonomy.root, node != POP
        return found


class PathGrammar(TextGrammar):
    """`A > B > C`. A state is a place in the trie, so a whole batch moves with a few array operations."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        trie, vocabulary = self.trie, self.vocabulary
        self.start = vocabulary.first
        after_word = np.where(vocabulary.actions == DOWN, vocabulary.nodes, DONE)
        self._next = trie.targets.copy()
        self._next[trie.targets < 0] = after_word[-1 - trie.targets[trie.targets < 0]]
        # DEAD and DONE are negative, and so index two more entries at the end, which allow only the end.
        self._tokens = np.append(trie.tokens, self.eos)
        self._starts = np.append(trie.offsets[:-1], [len(trie.tokens)] * 2)
        self._ends = np.append(trie.offsets[1:], [len(trie.tokens) + 1] * 2)

    def options(self, state: int) -> Ints:
        return self._tokens[self._starts[state] : self._ends[state]]

    def follow(self, state: int, token: int) -> int:
        edge = self.trie.edge(state, token)
        return DEAD if edge < 0 else int(self._next[edge])

    def advance(self, states: list[int], tokens: Ints) -> list[int]:
        keys = np.array(states) << TOKEN_BITS | tokens
        edges = self.trie.keys[:-1].searchsorted(keys)
        following = self._next[edges].tolist()
        for row in (self.trie.keys[edges] != keys).nonzero()[0].tolist():
            following[row] = states[row] if states[row] < 0 else self.step(states[row], int(tokens[row]))
        return following

    def allowed(self, states: list[int]) -> tuple[Ints, Ints]:
        places = np.array(states)
        rows, edges = spans(self._starts[places], self._ends[places])
        return rows, self._tokens[edges]


@dataclass(frozen=True, eq=False)
class Walk:
    """The state of a form that must remember what it has written."""

    place: int
    edges: Ints
    """The edges of the current group's trie that still lead to a word that may be written."""
    route: tuple[int, ...] = ()
    written: frozenset[int] = frozenset()
    spent: frozenset[int] = frozenset()
    """The inner nodes below which nothing is left to write."""
    paths: int = 0
    descended: bool = False


class RememberingGrammar(TextGrammar):
    """A subclass says which of a group's words are `live`, and what comes `after` a word."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.start = self.enter(self.vocabulary.first, Walk(0, np.empty(0, np.int64)))

    def live(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        raise NotImplementedError

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        raise NotImplementedError

    def enter(self, group: int, walk: Walk) -> Walk:
        words = self.vocabulary.words_of(group)
        live = self.live(walk, self.vocabulary.nodes[words], self.vocabulary.actions[words])
        return replace(walk, place=group, edges=self.trie.edges_of(words[live]))

    def options(self, state: Walk) -> Ints:
        start, end = state.edges.searchsorted(self.trie.offsets[state.place : state.place + 2])
        return self.trie.tokens[state.edges[start:end]]

    def follow(self, state: Walk, token: int) -> State:
        edge = self.trie.edge(state.place, token)
        if state.edges[state.edges[:-1].searchsorted(edge)] != edge:
            return DEAD
        target = int(self.trie.targets[edge])
        if target >= 0:
            return replace(state, place=target)
        node, action = int(self.vocabulary.nodes[-1 - target]), int(self.vocabulary.actions[-1 - target])
        if action == END:
            return DONE
        walk = self.after(state, node, action)
        return self.enter(walk.route[-1] if walk.route else self.taxonomy.root, walk)

    def children(self, node: int) -> list[int]:
        return self.taxonomy.children_of(np.array([node]))[1].tolist()


class PathsGrammar(RememberingGrammar):
    """`A > B | C > D`: no two paths end at the same node."""

    def words(self, parents: Ints, children: Ints) -> list[tuple[Ints, Ints, int]]:
        ends = self.may_end[children]
        return [*super().words(parents, children), (parents[ends], children[ends], NEXT)]

    def live(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        used_up = np.where(actions == DOWN, np.isin(nodes, list(walk.spent)), np.isin(nodes, list(walk.written)))
        return ~used_up & ((actions != NEXT) | (len(walk.written) + 1 < self.max_paths))

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        if action == DOWN:
            return replace(walk, route=(*walk.route, node))
        written, spent, waiting = walk.written | {node}, set(walk.spent), [node]

        def is_used_up(n: int) -> bool:
            return (n in written or not self.may_end[n]) and (n in spent or bool(self.taxonomy.is_leaf[n]))

        while waiting:
            for parent in self.taxonomy.parents_of(np.array([waiting.pop()]))[1].tolist():
                if parent not in spent and all(map(is_used_up, self.children(parent))):
                    spent.add(parent)
                    waiting.append(parent)
        return replace(walk, route=(), written=written, spent=frozenset(spent))


class DepthFirstGrammar(RememberingGrammar):
    """`A > B > POP > C > POP > POP`: Seq2Tree's sequence, spelled out. No node comes twice."""

    def words(self, parents: Ints, children: Ints) -> list[tuple[Ints, Ints, int]]:
        nodes, top = np.arange(len(self.taxonomy)), self.taxonomy.layers[0]
        return [(nodes, np.full(len(nodes), POP), DOWN), (top, np.full(len(top), POP), END), (parents, children, DOWN)]

    def live(self, walk: Walk, nodes: Ints, actions: Ints) -> Bools:
        room = walk.paths + walk.descended < self.max_paths
        enters = (nodes != POP) & ~np.isin(nodes, list(walk.written)) & (room or walk.descended)
        pops = (nodes == POP) & ~(enters.any() & (self.leaves_only and walk.descended))
        if len(walk.route) == 1 and not (room and set(self.children(self.taxonomy.root)) - walk.written):
            pops &= actions == END
        return enters | pops

    def after(self, walk: Walk, node: int, action: int) -> Walk:
        if node == POP:
            return replace(walk, route=walk.route[:-1], paths=walk.paths + walk.descended, descended=False)
        return replace(walk, route=(*walk.route, node), written=walk.written | {node}, descended=True)


FORMS = {"path": PathGrammar, "paths": PathsGrammar, "depth_first": DepthFirstGrammar}


def build_grammar(
    taxonomy: Taxonomy, tokenizer: Any, form: str, leaves_only: bool, max_paths: int | None, eos_token_id: int | None
) -> TextGrammar:
    eos = tokenizer.eos_token_id if eos_token_id is None else eos_token_id
    if not isinstance(eos, int):
        raise HidecError(f"Expected one end-of-sequence token but found {eos!r}. Give it as eos_token_id.")
    if form not in FORMS:
        raise HidecError(f"form must be one of {', '.join(FORMS)}, not {form!r}.")
    if max_paths is not None and max_paths < 1:
        raise HidecError(f"max_paths must be 1 or more, not {max_paths}.")
    return FORMS[form](taxonomy, tokenizer, eos, leaves_only, max_paths)
